#include "backends/gpu/values.h"

#include <algorithm>

namespace minnow::gpu {

Values::Values(const Program& program, std::span<const AlignedBuffer> constants, LaunchList& list)
    : program_(program),
      list_(list),
      host_(program, constants),
      places_(program.graph.values.size(), Place::kHost),
      slots_(program.slots.size()),
      others_(places_.size()) {}

void Values::bind(const Pass& pass) {
  host_.bind(pass);
  for (size_t value = 0; value < places_.size(); ++value) {
    if (program_.placements[value].kind != Placement::Kind::kConstant)
      places_[value] = Place::kHost;
  }
}

void Values::forget_constants() { std::ranges::fill(places_, Place::kHost); }

BufferPtr& Values::buffer_of(ValueId value) {
  const auto [kind, index] = program_.placements[value];
  return kind == Placement::Kind::kArena ? slots_[index] : others_[value];
}

std::span<std::byte> Values::host_bytes(ValueId value) const {
  return {host_[value].as<std::byte>(), host_[value].elements * sizeof(float)};
}

const BufferPtr& Values::read_on_device(ValueId value) {
  value = program_.graph.underlying(value);
  if (places_[value] == Place::kHost) {
    const std::span<const std::byte> bytes = host_bytes(value);
    std::ranges::copy(bytes, list_.upload(write_on_device(value), std::ssize(bytes)).begin());
    places_[value] = Place::kBoth;
  }
  return buffer_of(value);
}

const BufferPtr& Values::write_on_device(ValueId value) {
  places_[value] = Place::kDevice;
  return list_.device().ensure(buffer_of(value), std::ssize(host_bytes(value)));
}

bool Values::fetch(ValueId value) {
  value = program_.graph.underlying(value);
  if (places_[value] != Place::kDevice) return false;
  list_.download(buffer_of(value), host_bytes(value));
  places_[value] = Place::kBoth;
  return true;
}

void Values::fetch_now(ValueId value) {
  if (host_[value].elements == 0 || !fetch(value)) return;
  try {
    list_.submit();
  } catch (...) {
    list_.clear();
    places_[program_.graph.underlying(value)] = Place::kDevice;
    throw;
  }
}

}  // namespace minnow::gpu
