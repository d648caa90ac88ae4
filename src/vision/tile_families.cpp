#include "vision/tile_families.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "base/checked.h"

namespace minnow::vision {
namespace {

constexpr int kMostInternVlTiles = 12;

/// The marker of a family whose template writes this token.
llm::MediaMarker token_marker(const TileFacts& facts, text::TokenId id) {
  const std::string text(facts.tokenizer.bytes(id));
  return {.text = text, .in_message = text};
}

/// The marker of the families that follow LLaVA, which is no token of theirs.
llm::MediaMarker llava_marker() { return {.text = "<image>", .in_message = "<image>\n"}; }

int tiles_in_budget(const TileFacts& facts, int most) {
  if (facts.budget == 0) return most;
  const int64_t tile_pixels = int64_t{facts.format.side} * facts.format.side;
  return static_cast<int>(std::min<int64_t>(facts.budget / tile_pixels, most));
}

void add_text(llm::MediaLayout& layout, const TileFacts& facts, std::string_view text) {
  for (const text::TokenId id : facts.tokenizer.encode(text)) layout.add(id);
}

void add_tile(llm::MediaLayout& layout, const TileFacts& facts) {
  layout.add_embedded(facts.tokens.pad, facts.format.rows);
}

/// The tiles and the overview between the start and the end, with nothing to part them.
llm::MediaLayout framed_tiles(const TileFacts& facts, TileGrid grid) {
  llm::MediaLayout layout;
  layout.add(facts.tokens.start);
  layout.add_embedded(facts.tokens.pad, (grid.count() + 1) * facts.format.rows);
  layout.add(facts.tokens.end);
  return layout;
}

TilePlan plan_smolvlm(const TileFacts& facts, image::Size size, int longest, image::Filter filter) {
  const int side = facts.format.side;
  const auto most_along = static_cast<int>(ceil_div(longest, side));
  const int most = tiles_in_budget(facts, most_along * most_along);
  const bool enlarges = facts.budget > 0 && most == most_along * most_along;
  const auto needed = static_cast<int>(ceil_div(std::max(size.width, size.height), side));
  for (int along = enlarges ? most_along : std::min(needed, most_along);; --along) {
    const TilePlan plan = plan_by_longer_side(size, side, std::min(along * side, longest), filter);
    if (plan.grid.count() <= most || along == 1) return plan;
  }
}

llm::MediaLayout spell_smolvlm(const TileFacts& facts, TileGrid grid) {
  llm::MediaLayout layout;
  const auto add_labelled = [&](std::string_view label) {
    layout.add(facts.tokens.start);
    add_text(layout, facts, label);
    add_tile(layout, facts);
  };
  for (int row = 1; row <= grid.rows; ++row) {
    for (int column = 1; column <= grid.columns; ++column) {
      add_labelled(fmt::format("<row_{}_col_{}>", row, column));
    }
    add_text(layout, facts, row < grid.rows ? "\n" : "\n\n");
  }
  add_labelled("<global-img>");
  layout.add(facts.tokens.end);
  return layout;
}

// The model would keep the shape of a small picture and of the overview, which the exported tower
// cannot.
TilePlan plan_lfm2(const TileFacts& facts, image::Size size, int most_tiles) {
  constexpr double kTokenSide = 32;
  const int side = facts.format.side;
  const auto rounded = [&](int length) {
    return std::max(kTokenSide / 2, std::nearbyint(length / kTokenSide) * kTokenSide);
  };
  const bool is_large = rounded(size.width) * rounded(size.height) > 2.0 * side * side;
  return plan_by_shape(size, side, 2, is_large ? tiles_in_budget(facts, most_tiles) : 0,
                       image::Filter::kBilinear);
}

llm::MediaLayout spell_lfm2(const TileFacts& facts, TileGrid grid) {
  llm::MediaLayout layout;
  layout.add(facts.tokens.start);
  for (int row = 1; row <= grid.rows; ++row) {
    for (int column = 1; column <= grid.columns; ++column) {
      add_text(layout, facts, fmt::format("<|img_row_{}_col_{}|>", row, column));
      add_tile(layout, facts);
    }
  }
  if (grid.count() > 0) add_text(layout, facts, "<|img_thumbnail|>");
  add_tile(layout, facts);
  layout.add(facts.tokens.end);
  return layout;
}

}  // namespace

TileStyle gemma3_style(const TileFacts& facts, image::Filter filter) {
  llm::MediaMarker marker = token_marker(facts, facts.tokens.start);
  marker.margin = "\n\n";
  const int side = facts.format.side;
  return {.marker = marker,
          .plan = [=](image::Size) { return TilePlan{.fitted = {{side, side}, filter}}; },
          .layout =
              [facts](TileGrid grid) {
                llm::MediaLayout layout = framed_tiles(facts, grid);
                layout.mutual = true;
                return layout;
              }};
}

TileStyle smolvlm_style(const TileFacts& facts, int longest, image::Filter filter) {
  return {.marker = token_marker(facts, facts.tokens.pad),
          .plan = [=](image::Size size) { return plan_smolvlm(facts, size, longest, filter); },
          .layout = std::bind_front(spell_smolvlm, facts)};
}

TileStyle lfm2_style(const TileFacts& facts, int most_tiles) {
  return {.marker = token_marker(facts, facts.tokens.pad),
          .plan = [=](image::Size size) { return plan_lfm2(facts, size, most_tiles); },
          .layout = std::bind_front(spell_lfm2, facts)};
}

TileStyle internvl_style(const TileFacts& facts) {
  const int side = facts.format.side;
  const int most = tiles_in_budget(facts, kMostInternVlTiles);
  const auto plan = [=](image::Size size) {
    return plan_by_shape(size, side, 1, most, image::Filter::kBicubic);
  };
  return {.marker = llava_marker(), .plan = plan, .layout = std::bind_front(framed_tiles, facts)};
}

TileStyle fastvlm_style(const TileFacts& facts) {
  const int side = facts.format.side;
  return {
      .marker = llava_marker(),
      .plan = [=](image::Size size) { return plan_letterbox(size, side, image::Filter::kBicubic); },
      .layout =
          [facts](TileGrid) {
            llm::MediaLayout layout;
            add_tile(layout, facts);
            return layout;
          }};
}

}  // namespace minnow::vision
