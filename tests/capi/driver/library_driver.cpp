// Sends one chat request through libminnow, and prints the reply or {"error": MESSAGE}.
//
//   library_driver MODEL OPTIONS REQUEST

#include <minnow/minnow_cpp.h>

#include "base/json.h"

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  minnow::v1::Chat chat{minnow::v1::Model(argv[1], argv[2])};
  fmt::print("{}\n", chat.reply(argv[3]));
} catch (const minnow::v1::Failure& failure) {
  fmt::print("{}\n", minnow::dump_json({{"error", failure.what()}}));
}
