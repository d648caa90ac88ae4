#include "engine/pass_pacer.h"

#include <gtest/gtest.h>

namespace minnow::engine {
namespace {

// The rows at which it settles, where a pass costs its reading of the weights and each of its rows.
int64_t settled_rows(PassPacer pacer, double token_seconds, double row_seconds) {
  for (int pass = 0; pass < 40; ++pass) {
    pacer.note_reading(token_seconds + row_seconds * static_cast<double>(pacer.rows()));
  }
  return pacer.rows();
}

TEST(PassPacer, FillsAFewTokensTime) {
  PassPacer pacer;
  pacer.note_decoding(0.040);
  pacer.note_decoding(0.400);  // It waited for the cores.
  const int64_t rows = settled_rows(pacer, 0.040, 0.002);
  EXPECT_GE(rows, 50);
  EXPECT_LE(rows, 58);
}

TEST(PassPacer, IsNotMisledByOneLongPass) {
  PassPacer pacer;
  pacer.note_decoding(0.040);
  pacer.note_reading(4);  // It had to take a whole picture.
  EXPECT_LE(settled_rows(pacer, 0.040, 0.002), 50);
}

TEST(PassPacer, ReadsMostOnASmallModel) {
  PassPacer pacer;
  pacer.note_decoding(0.001);
  EXPECT_EQ(settled_rows(pacer, 0.001, 0.0005), 128);
}

TEST(PassPacer, SpeedsUpOnASlowModelThatHasNeverOnlyDecoded) {
  EXPECT_GE(settled_rows({}, 0.200, 0.010), 24);
}

}  // namespace
}  // namespace minnow::engine
