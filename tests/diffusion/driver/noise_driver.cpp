// noise_driver SEED COUNT writes that seed's noise to standard output, as raw floats.

#include <cstdio>
#include <exception>
#include <string>

#include "diffusion/noise.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    using minnow::diffusion::Seed;
    const auto noise = minnow::diffusion::normal_noise(Seed::parse(argv[1]), std::stoll(argv[2]));
    return std::fwrite(noise.data(), sizeof(float), noise.size(), stdout) == noise.size() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
