#include "vision/picture_cache.h"

#include <gtest/gtest.h>

namespace minnow::vision {
namespace {

std::shared_ptr<const llm::MediaRows> of_bytes(size_t bytes) {
  return std::make_shared<llm::MediaRows>(
      llm::MediaRows{.embeddings = std::vector<float>(bytes / sizeof(float))});
}

TEST(PictureCache, DropsTheLeastRecentlyUsed) {
  PictureCache cache(100);
  const auto first = of_bytes(40);
  cache.insert({1}, first);
  cache.insert({2}, of_bytes(40));
  EXPECT_EQ(cache.find({1}), first);
  cache.insert({3}, of_bytes(40));
  EXPECT_EQ(cache.find({2}), nullptr);
  EXPECT_EQ(cache.find({1}), first);
}

TEST(PictureCache, KeepsAnOversizedEntryAlone) {
  PictureCache cache(100);
  cache.insert({1}, of_bytes(40));
  cache.insert({2}, of_bytes(400));
  EXPECT_EQ(cache.find({1}), nullptr);
  EXPECT_NE(cache.find({2}), nullptr);
}

}  // namespace
}  // namespace minnow::vision
