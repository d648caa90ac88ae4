#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "image/image.h"

namespace minnow::image {

/// Does what resize() does to a picture that arrives row by row, holding only the result.
class Scaler {
 public:
  /// Each pass rounds to 8 bits, so their order shows in the last bit. It is the one that Pillow
  /// would take for the upright picture, whose axes are swapped if it `lies_on_side`.
  Scaler(Size from, Scaling to, int channels, bool lies_on_side = false);

  /// The source's next rows, from the top.
  void add(const Image& rows);

  /// The result, once every row has been added.
  [[nodiscard]] Image finish();

 private:
  enum class Order : uint8_t { kAcrossFirst, kDownFirst };

  /// The source pixels that make one output pixel, along one axis.
  struct Window {
    int first = 0;
    std::vector<int32_t> weights;
  };

  static std::vector<Window> make_windows(int from, int to, Filter filter);
  void scale_across(const uint8_t* row, uint8_t* out) const;
  void add_down(const uint8_t* row);

  Order order_;
  Image result_;
  std::vector<Window> across_;
  std::vector<Window> down_;
  std::vector<uint8_t> between_;           // One row, between the two passes.
  std::deque<std::vector<int32_t>> sums_;  // Of the output rows that are begun and not done.
  int rows_added_ = 0;
  int rows_done_ = 0;
};

}  // namespace minnow::image
