// The form that throws, of each operation in std_filesystem.cpp.

#include <filesystem>
#include <type_traits>

namespace std::filesystem {
namespace {

template <typename Operation>
auto or_throw(const char* failure, const path& name, const Operation& operation) {
  error_code error;
  const auto check = [&] {
    if (error) throw filesystem_error(failure, name, error);
  };
  if constexpr (is_void_v<decltype(operation(error))>) {
    operation(error);
    check();
  } else {
    auto result = operation(error);
    check();
    return result;
  }
}

/// That nothing has a name is an answer, and no failure.
file_status known_or_throw(const path& name, file_status found, error_code error) {
  if (!status_known(found)) throw filesystem_error("cannot look at", name, error);
  return found;
}

}  // namespace

path absolute(const path& name) {
  return or_throw("cannot resolve", name, [&](auto& error) { return absolute(name, error); });
}

path canonical(const path& name) {
  return or_throw("cannot resolve", name, [&](auto& error) { return canonical(name, error); });
}

path weakly_canonical(const path& name) {
  return or_throw("cannot resolve", name,
                  [&](auto& error) { return weakly_canonical(name, error); });
}

path temp_directory_path() {
  return or_throw("no temporary folder", {},
                  [](auto& error) { return temp_directory_path(error); });
}

file_status status(const path& name) {
  error_code error;
  const file_status found = status(name, error);
  return known_or_throw(name, found, error);
}

file_status symlink_status(const path& name) {
  error_code error;
  const file_status found = symlink_status(name, error);
  return known_or_throw(name, found, error);
}

uintmax_t file_size(const path& name) {
  return or_throw("cannot measure", name, [&](auto& error) { return file_size(name, error); });
}

uintmax_t hard_link_count(const path& name) {
  return or_throw("cannot look at", name,
                  [&](auto& error) { return hard_link_count(name, error); });
}

bool is_empty(const path& name) {
  return or_throw("cannot look at", name,
                  [&](auto& error) { return filesystem::is_empty(name, error); });
}

bool equivalent(const path& one, const path& other) {
  return or_throw("cannot compare", one,
                  [&](auto& error) { return equivalent(one, other, error); });
}

file_time_type last_write_time(const path& name) {
  return or_throw("cannot look at", name,
                  [&](auto& error) { return last_write_time(name, error); });
}

void last_write_time(const path& name, file_time_type time) {
  or_throw("cannot date", name, [&](auto& error) { last_write_time(name, time, error); });
}

void permissions(const path& name, perms given, perm_options how) {
  or_throw("cannot set the rights", name,
           [&](auto& error) { permissions(name, given, how, error); });
}

space_info space(const path& name) {
  return or_throw("cannot measure", name, [&](auto& error) { return space(name, error); });
}

bool create_directories(const path& name) {
  return or_throw("cannot create", name,
                  [&](auto& error) { return create_directories(name, error); });
}

void create_hard_link(const path& target, const path& link) {
  or_throw("cannot create", link, [&](auto& error) { create_hard_link(target, link, error); });
}

void create_symlink(const path& target, const path& link) {
  or_throw("cannot create", link, [&](auto& error) { create_symlink(target, link, error); });
}

bool remove(const path& name) {
  return or_throw("cannot delete", name, [&](auto& error) { return remove(name, error); });
}

}  // namespace std::filesystem
