#include "base/file_watch.h"

#include <gtest/gtest.h>

#include <fstream>

#include "base/files.h"
#include "support/fixtures.h"

namespace minnow {
namespace {

class WatchedFile : public testing::Test {
 protected:
  void map(size_t bytes) {
    write_file(path, std::string(bytes, 'a'));
    file = watch.use([&] { return MappedFile::open(path); });
  }
  void set_date(int hours_ago) const {
    std::filesystem::last_write_time(
        path, std::filesystem::last_write_time(path) - std::chrono::hours(hours_ago));
  }

  test::TempDir dir;
  std::filesystem::path path = dir / "weights";
  FileWatch watch;
  std::shared_ptr<const MappedFile> file;
};

TEST_F(WatchedFile, ReadingALostPageThrowsEvenIfTheFileIsRestoredAtOnce) {
  map(100'000);
  const auto read_while_short = [&] {
    std::filesystem::resize_file(path, 0);
    EXPECT_EQ(file->bytes()[90'000], std::byte{0});
    std::ofstream(path) << std::string(100'000, 'a');
  };
  EXPECT_TRUE(test::fails_with([&] { watch.use(read_while_short); }, {"weights", "has changed"}));
  EXPECT_FALSE(watch.is_current());
}

TEST_F(WatchedFile, AnEditShowsThoughItsDateIsPutBack) {
  map(100'000);
  const auto date = std::filesystem::last_write_time(path);
  // On a coarse clock, an edit within one tick of the file's making would leave no trace.
  while (FileStamp::of(path) == file->stamp()) std::filesystem::last_write_time(path, date);
  (std::fstream(path).seekp(77'777)) << 'b';
  std::filesystem::last_write_time(path, date);
  EXPECT_TRUE(test::fails_with([&] { watch.check(); }, {"has changed"}));
}

TEST_F(WatchedFile, ALargeFileWithANewDateIsStillUsableButWorthLoadingAgain) {
  map(5 << 20);
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  EXPECT_TRUE(watch.is_current());
  set_date(1);
  EXPECT_NO_THROW(watch.check());
  EXPECT_FALSE(watch.is_current());
}

TEST_F(WatchedFile, ANotedFileMustBeTheSameWhenItIsMapped) {
  write_file(path, "b");
  watch.note(path);
  EXPECT_TRUE(test::fails_with([&] { map(1); }, {"has changed"}));
}

TEST_F(WatchedFile, OtherMappingsStillRaiseTheSignal) {
  map(100'000);
  const auto unwatched = MappedFile::open(path);
  std::filesystem::resize_file(path, 0);
  const volatile std::byte* lost = unwatched->bytes().data();
  EXPECT_DEATH(std::exit(static_cast<int>(*lost)), "");
}

}  // namespace
}  // namespace minnow
