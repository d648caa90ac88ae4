#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace minnow {

/// An index into a graph's symbols, and into the values given for them at run time.
using SymbolId = int;

/// The default upper bound of a symbol. Its product with a model's width stays below the 2^30 that
/// exporters write for "to the end", so such bounds fold away.
constexpr int64_t kDefaultSymbolMax = 1 << 24;

struct Interval {
  int64_t low = 0;  // Both ends are included.
  int64_t high = 0;
};

struct DimPolynomial;

/// An integer known at load as a number, or as an expression over symbols such as the token count.
/// Expressions are kept in a normal form, so that `==` recognises most equal ones; a false result
/// means only "not provably equal". Overflow and division by zero throw kBadModel.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}
  /// For `int`, and for what std::ssize gives, which on macOS is not int64_t.
  template <std::signed_integral Integer>
  Dim(Integer value) : constant_(value) {}
  [[nodiscard]] static Dim symbol(SymbolId id, Interval bounds);

  [[nodiscard]] bool is_constant() const { return !terms_; }
  /// The number; throws kUnsupported if it is known only at run time.
  [[nodiscard]] int64_t constant() const;
  /// The symbol, if the expression is exactly one.
  [[nodiscard]] std::optional<SymbolId> as_symbol() const;
  [[nodiscard]] Interval bounds() const;
  [[nodiscard]] bool depends_on(SymbolId id) const;

  [[nodiscard]] int64_t evaluate(std::span<const int64_t> symbols) const {
    return terms_ ? evaluate_terms(symbols) : constant_;
  }
  [[nodiscard]] Dim substitute(SymbolId id, const Dim& replacement) const;
  /// The quotient, if it is a polynomial with no remainder whatever the symbols are.
  [[nodiscard]] std::optional<Dim> divide_exactly(const Dim& divisor) const;
  /// Symbols are written s0, s1 and so on.
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct DimPolynomial;
  [[nodiscard]] int64_t evaluate_terms(std::span<const int64_t> symbols) const;

  int64_t constant_ = 0;
  std::shared_ptr<const DimPolynomial> terms_;
};

[[nodiscard]] Dim operator+(const Dim& a, const Dim& b);
[[nodiscard]] Dim operator-(const Dim& a, const Dim& b);
[[nodiscard]] Dim operator*(const Dim& a, const Dim& b);
[[nodiscard]] Dim floor_div(const Dim& a, const Dim& b);
[[nodiscard]] Dim floor_mod(const Dim& a, const Dim& b);
[[nodiscard]] Dim min(const Dim& a, const Dim& b);
[[nodiscard]] Dim max(const Dim& a, const Dim& b);
/// 1 if a < b, else 0.
[[nodiscard]] Dim is_less(const Dim& a, const Dim& b);

/// Extents, outermost first. Every tensor is dense and row-major.
using Shape = std::vector<Dim>;

constexpr int kMaxRank = 10;

[[nodiscard]] Dim product(std::span<const Dim> extents);
[[nodiscard]] std::string to_string(std::span<const Dim> shape);

}  // namespace minnow
