#include "formats/safetensors/tensor_set.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "support/fixtures.h"

namespace minnow::safetensors {
namespace {

using namespace std::string_literals;
using test::fails_with;
using testing::ElementsAre;

std::string file_of(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

std::string one_half(const std::string& name) {
  return file_of("{\"" + name + R"(": {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]}})",
                 "\x00\x3C"s);
}

class Safetensors : public testing::Test {
 protected:
  testing::AssertionResult refused(const std::string& contents, std::string_view reason) {
    write_file(folder / "model.safetensors", contents);
    return fails_with([&] { TensorSet{folder.path()}; }, {"model.safetensors", reason});
  }

  test::TempDir folder;
};

TEST_F(Safetensors, ReadsEachFloatTypeAtAnyAlignment) {
  write_file(folder / "model.safetensors", file_of(R"({"__metadata__": {"format": "pt"},
      "flag": {"dtype": "BOOL", "shape": [], "data_offsets": [0, 1]},
      "half": {"dtype": "F16", "shape": [2], "data_offsets": [1, 5]},
      "brain": {"dtype": "BF16", "shape": [1, 2, 1], "data_offsets": [5, 9]},
      "none": {"dtype": "F32", "shape": [0], "data_offsets": [9, 9]},
      "full": {"dtype": "F32", "shape": [1], "data_offsets": [9, 13]}})",
                                                   "\1\0\x3C\0\xC0\x80\x3F\x40\x40\0\0\0\x3F"s));
  const TensorSet set(folder.path());
  EXPECT_THAT(set.get("half", {2}).floats(), ElementsAre(1, -2));
  EXPECT_THAT(set.get("full", {1}).floats(), ElementsAre(0.5));
  std::vector<float> row(2);
  set.get("brain", {1, 2, 1}).matrix()->read_row(0, row);
  EXPECT_THAT(row, ElementsAre(1, 3));
  EXPECT_TRUE(fails_with([&] { std::ignore = set.get("flag", {}).floats(); }, {"'flag' is BOOL"}));
  EXPECT_TRUE(fails_with([&] { std::ignore = set.get("half", {3}); }, {"'half' is [2]", "[3]"}));
  EXPECT_TRUE(fails_with([&] { std::ignore = set.get("gone", {3}); }, {"'gone' is missing"}));
}

TEST_F(Safetensors, RefusesADamagedFile) {
  const auto entry = [](const std::string& fields) {
    return file_of(R"({"w": {"dtype": "F32", )" + fields + "}}", "12345678");
  };
  EXPECT_TRUE(refused("", "too few"));
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"));
  EXPECT_TRUE(refused("<html>Not found</html>", "its header claims"));
  EXPECT_TRUE(refused(file_of("{\"w\": ", ""), "not a JSON object"));
  EXPECT_TRUE(refused(file_of(std::string(100000, '['), ""), "not a JSON object"));
  EXPECT_TRUE(refused(file_of(R"({"w": 1})", ""), "'w': it has no 'dtype'"));
  EXPECT_TRUE(refused(entry(R"("shape": [3], "data_offsets": [0, 12])"), "download the file"));
  EXPECT_TRUE(refused(entry(R"("shape": [1], "data_offsets": [0, 8])"), "needs 4 bytes but has 8"));
  EXPECT_TRUE(refused(entry(R"("shape": [-2], "data_offsets": [0, 8])"), "'shape'"));
  EXPECT_TRUE(refused(entry(R"("shape": [2], "data_offsets": [8, 0])"), "'data_offsets'"));
  EXPECT_TRUE(refused(entry(R"("shape": [4294967296, 4294967296], "data_offsets": [0, 0])"),
                      "out of range"));
  EXPECT_TRUE(refused(entry(R"("shape": [2], "data_offsets": [0, 8]},
      "v": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8])"),
                      "'w' and 'v' overlap"));
}

TEST_F(Safetensors, FollowsAnIndex) {
  const auto open = [&](const std::string& map) {
    write_file(folder / "model.safetensors.index.json", R"({"weight_map": )" + map + "}");
    return TensorSet(folder.path());
  };
  write_file(folder / "1.safetensors", one_half("a"));
  write_file(folder / "2.safetensors", one_half("b"));
  write_file(folder / "stray.safetensors", one_half("a"));
  EXPECT_THAT(open(R"({"a": "1.safetensors", "b": "2.safetensors"})").get("b", {1}).floats(),
              ElementsAre(1));
  EXPECT_TRUE(fails_with([&] { open(R"({"a": "3.safetensors"})"); }, {"3.safetensors"}));
  EXPECT_TRUE(fails_with([&] { open(R"({"a": "x/../../1.safetensors"})"); }, {"not inside"}));
  EXPECT_TRUE(fails_with([&] { open(R"({"a": "1.safetensors", "c": "stray.safetensors"})"); },
                         {"'a' is also in"}));
  EXPECT_TRUE(fails_with([&] { open("[]"); }, {"index.json", "weight_map"}));
}

TEST_F(Safetensors, TakesEveryFileIfThereIsNoIndex) {
  EXPECT_TRUE(fails_with([&] { TensorSet{folder.path()}; }, {"no .safetensors file"}));
  write_file(folder / "part.safetensors", one_half("a"));
  write_file(folder / "._part.safetensors", "left by macOS");
  EXPECT_NE(TensorSet(folder.path()).find("a"), nullptr);
}

}  // namespace
}  // namespace minnow::safetensors
