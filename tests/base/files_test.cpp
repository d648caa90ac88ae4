#include "base/files.h"

#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "base/utf8.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using test::fails_with;
using test::TempDir;

TEST(AtomicFile, KeepsTheOldFileUntilCommittedAndLeavesNothingElse) {
  const TempDir dir;
  write_file(dir / "a", "old");
  {
    AtomicFile abandoned(dir / "a");
    abandoned.append("lost");
  }
  AtomicFile file(dir / "a");
  file.append("new");
  EXPECT_EQ(read_file(dir / "a"), "old");
  file.commit();
  EXPECT_EQ(read_file(dir / "a"), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir.path()), {}), 1);
}

TEST(AtomicFile, RemovesAKilledWritersFileButNotALiveOnes) {
  const TempDir dir;
  const FileLock live(dir / ".minnow-0.tmp");
  ASSERT_TRUE(live.try_lock());
  std::ignore = FileLock(dir / ".minnow-1.tmp");
  write_file(dir / "a", "new");
  EXPECT_EQ(read_file(dir / "a"), "new");
  EXPECT_TRUE(fs::exists(dir / ".minnow-0.tmp"));
  EXPECT_FALSE(fs::exists(dir / ".minnow-1.tmp"));
}

TEST(AtomicFile, WritesThroughALinkAndKeepsPermissions) {
  const TempDir dir;
  write_file(dir / "real", "old");
  fs::permissions(dir / "real", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", dir / "link");
  write_file(dir / "link", "new");
  EXPECT_TRUE(fs::is_symlink(dir / "link"));
  EXPECT_EQ(read_file(dir / "real"), "new");
  EXPECT_EQ(fs::status(dir / "real").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Files, ErrorsNameTheFileAndTheCause) {
  const TempDir dir;
  EXPECT_TRUE(fails_with([&] { write_file(dir / "no/a", ""); }, {"no/a", "No such file"}));
  EXPECT_TRUE(fails_with([&] { write_file("/dev/full", "x"); }, {"/dev/full", "No space"}));
  EXPECT_TRUE(fails_with([&] { (void)read_file(dir.path()); }, {"Is a directory"}));
  EXPECT_TRUE(fails_with([&] { (void)read_file("/dev/zero", 100); }, {"limit of 100 bytes"}));
  EXPECT_TRUE(fails_with([&] { (void)MappedFile::open(dir.path()); }, {"not a file"}));
}

TEST(FileLock, ExcludesASecondHolder) {
  const TempDir dir;
  const FileLock second(dir / "lock");
  {
    const FileLock first(dir / "lock");
    ASSERT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
  }
  EXPECT_TRUE(second.try_lock());
}

TEST(Bytes, ChecksSlicesAndNoticesAReplacedFile) {
  const TempDir dir;
  write_file(dir / "weights", "0123456789");
  const Bytes all(MappedFile::open(dir / "weights"));
  std::string part(2, ' ');
  all.slice(3, 5).read(1, std::as_writable_bytes(std::span(part)));
  EXPECT_EQ(part, "45");
  EXPECT_TRUE(fails_with([&] { (void)all.slice(8, 3); }, {"weights", "only 10"}));
  EXPECT_TRUE(fails_with([&] { (void)all.slice(1, INT64_MAX); }, {"weights"}));
  EXPECT_EQ(all.identity(), Bytes(MappedFile::open(dir / "weights")).identity());
  EXPECT_NE(all.slice(0, 2).identity(), all.slice(2, 2).identity());
  write_file(dir / "weights", "9876543210");
  EXPECT_NE(all.identity(), Bytes(MappedFile::open(dir / "weights")).identity());
}

TEST(Text, IsReadHoweverAnEditorSavedIt) {
  for (const std::string& saved :
       {"aé🦦"s, "\xEF\xBB\xBF"s + "aé🦦", "\xFF\xFE\x61\0\xE9\0\x3E\xD8\xA6\xDD"s,
        "\xFE\xFF\0\x61\0\xE9\xD8\x3E\xDD\xA6"s,
        "\xFF\xFE\0\0\x61\0\0\0\xE9\0\0\0\xA6\xF9\x01\0"s}) {
    EXPECT_EQ(decode_text(saved), "aé🦦");
  }
  EXPECT_EQ(decode_text("caf\xE9 \x80 \x93x\x94", "windows-1252"), "café € “x”");
  EXPECT_EQ(decode_text("\xEF\xBB\xBF\xC3\xA9", "windows-1252"), "é");
  EXPECT_EQ(decode_text("\xF9", "windows-1255"), "ש");  // The converter holds this letter back.
  EXPECT_EQ(decode_text(std::string(100'000, '\x80'), "windows-1252").size(), 300'000);
}

TEST(Text, IsNeverGuessedAt) {
  for (const std::string& saved : {"caf\xE9"s, "é\xFF"s, "a\0b\0"s, "\xFF\xFE\x61"s}) {
    EXPECT_THROW((void)decode_text(saved), Error);
  }
  EXPECT_THROW((void)decode_text("a", "no-such-encoding"), Error);
}

TEST(Text, IsRepairedAsPythonRepairsIt) {
  EXPECT_EQ(repair_utf8("a\xF0\x9F\xA6"), "a�");
  EXPECT_EQ(repair_utf8("\xED\xA0\x80z"), "���z");
  EXPECT_EQ(repair_utf8("\xC0\xAF"), "��");
  EXPECT_EQ(first_char("\xF0\x9F").status, Utf8Char::Status::kTruncated);
}

TEST(Json, ToleratesHandEditsButNotFaults) {
  EXPECT_EQ(dump_json(parse_json("{\"b\": [1, \",]\",], // c, \"\n \"a\": 2, /* , */ }", "f")),
            R"({"b":[1,",]"],"a":2})");
  EXPECT_TRUE(fails_with([] { (void)parse_json("{\n[,]", "f.json"); }, {"f.json", "line 2"}));
  EXPECT_TRUE(fails_with([] { (void)parse_json("[,]", "f"); }, {"not valid JSON"}));
  EXPECT_TRUE(fails_with([] { (void)parse_json(std::string(100000, '['), "f"); }, {"nested"}));
}

TEST(Json, IsReadAsTheLibraryReadsIt) {
  for (const char* text :
       {"1", "[[], {}, [[null]]]", R"({"b": 1, "a": {"b": 2.5}, "b": [-3], "": 4})",
        "[18446744073709551615, -1, 1e2, true, \"\\u00e9\"]"}) {
    EXPECT_EQ(dump_json(parse_json(text, "f")), dump_json(Json::parse(text)));
  }
  EXPECT_TRUE(fails_with([] { (void)parse_json("1e999", "f"); }, {"overflow"}));
  EXPECT_TRUE(fails_with([] { (void)parse_json("{} 1", "f"); }, {"not valid JSON"}));
}

}  // namespace
}  // namespace minnow
