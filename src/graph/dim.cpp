#include "graph/dim.h"

#include <algorithm>
#include <array>
#include <compare>

#include "base/checked.h"
#include "base/scalar_ops.h"

namespace minnow {
namespace {

// Nodes in one expression. Real graphs need a few dozen; the limit bounds time and recursion.
constexpr int64_t kMaxComplexity = 2000;

// Stands for infinity in bounds.
constexpr int64_t kUnbounded = int64_t{1} << 61;

enum class AtomKind : uint8_t { kSymbol, kFloorDiv, kFloorMod, kMin, kMax };

// A factor that sums and products cannot express.
struct Atom {
  AtomKind kind = AtomKind::kSymbol;
  SymbolId symbol = -1;
  Dim left;
  Dim right;
  Interval bounds;
};

using Factors = std::vector<std::shared_ptr<const Atom>>;  // Sorted.

struct Summand {
  int64_t coefficient = 0;
  Factors factors;  // Empty for the constant term.
};

int64_t saturate(double estimate, int64_t exact) {
  constexpr auto kLimit = static_cast<double>(kUnbounded);
  return estimate >= kLimit ? kUnbounded : estimate <= -kLimit ? -kUnbounded : exact;
}

int64_t bounded_product(int64_t a, int64_t b) {
  return saturate(static_cast<double>(a) * static_cast<double>(b),
                  static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b)));
}

Interval multiply(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({bounded_product(a.low, b.low), bounded_product(a.low, b.high),
                   bounded_product(a.high, b.low), bounded_product(a.high, b.high)});
  return {low, high};
}

Interval add(Interval a, Interval b) {
  const bool no_floor = a.low <= -kUnbounded || b.low <= -kUnbounded;
  const bool no_ceiling = a.high >= kUnbounded || b.high >= kUnbounded;
  return {no_floor ? -kUnbounded : std::clamp(a.low + b.low, -kUnbounded, kUnbounded),
          no_ceiling ? kUnbounded : std::clamp(a.high + b.high, -kUnbounded, kUnbounded)};
}

int64_t apply(AtomKind kind, int64_t a, int64_t b) {
  if (kind == AtomKind::kMin) return std::min(a, b);
  if (kind == AtomKind::kMax) return std::max(a, b);
  if (b == 0) throw Error(ErrorCode::kBadModel, "a size is divided by zero");
  const int64_t quotient = b == -1 ? checked_mul(a, -1) : floor_divide(a, b);
  return kind == AtomKind::kFloorDiv ? quotient : checked_add(a, checked_mul(quotient, -b));
}

Dim apply(AtomKind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case AtomKind::kFloorDiv: return floor_div(a, b);
    case AtomKind::kFloorMod: return floor_mod(a, b);
    case AtomKind::kMin: return min(a, b);
    default: return max(a, b);
  }
}

}  // namespace

// A sum of terms in a fixed order, at least one of them with factors.
struct DimPolynomial {
  std::vector<Summand> terms;
  Interval bounds;
  int64_t complexity = 0;

  static std::vector<Summand> terms_of(const Dim& dim) {
    if (dim.terms_) return dim.terms_->terms;
    if (dim.constant_ == 0) return {};
    return {{dim.constant_, {}}};
  }

  static std::strong_ordering order(const std::shared_ptr<const Atom>& a,
                                    const std::shared_ptr<const Atom>& b) {
    if (a == b) return std::strong_ordering::equal;
    if (a->kind != b->kind) return a->kind <=> b->kind;
    if (a->symbol != b->symbol) return a->symbol <=> b->symbol;
    const auto by_left = order(a->left, b->left);
    return std::is_neq(by_left) ? by_left : order(a->right, b->right);
  }

  static std::strong_ordering order(const Factors& a, const Factors& b) {
    return std::lexicographical_compare_three_way(
        a.begin(), a.end(), b.begin(), b.end(),
        [](const auto& x, const auto& y) { return order(x, y); });
  }

  static std::strong_ordering order(const Dim& a, const Dim& b) {
    if (a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
    if (!a.terms_ || !b.terms_) return a.is_constant() <=> b.is_constant();
    const std::vector<Summand>& left = a.terms_->terms;
    const std::vector<Summand>& right = b.terms_->terms;
    return std::lexicographical_compare_three_way(
        left.begin(), left.end(), right.begin(), right.end(),
        [](const Summand& x, const Summand& y) {
          return x.coefficient != y.coefficient ? x.coefficient <=> y.coefficient
                                                : order(x.factors, y.factors);
        });
  }

  static int64_t complexity_of(const Dim& dim) { return dim.terms_ ? dim.terms_->complexity : 0; }

  static void check_complexity(int64_t complexity) {
    if (complexity > kMaxComplexity) {
      throw Error(ErrorCode::kUnsupported, "a size is computed by too long an expression");
    }
  }

  static Dim sum(std::vector<Summand> terms) {
    std::sort(terms.begin(), terms.end(), [](const Summand& a, const Summand& b) {
      return std::is_lt(order(a.factors, b.factors));
    });
    DimPolynomial result;
    for (Summand& term : terms) {
      if (result.terms.empty() || std::is_neq(order(result.terms.back().factors, term.factors))) {
        result.terms.push_back(std::move(term));
      } else {
        int64_t& coefficient = result.terms.back().coefficient;
        coefficient = checked_add(coefficient, term.coefficient);
      }
    }
    std::erase_if(result.terms, [](const Summand& term) { return term.coefficient == 0; });
    if (result.terms.empty()) return 0;
    if (result.terms.back().factors.empty()) return result.terms.back().coefficient;
    for (const Summand& term : result.terms) {
      Interval range = multiply({term.coefficient, term.coefficient}, {1, 1});
      for (const auto& atom : term.factors) {
        range = multiply(range, atom->bounds);
        result.complexity += 1 + complexity_of(atom->left) + complexity_of(atom->right);
      }
      result.bounds = add(result.bounds, range);
    }
    check_complexity(result.complexity);
    Dim dim;
    dim.terms_ = std::make_shared<const DimPolynomial>(std::move(result));
    return dim;
  }

  static Dim from_atom(Atom atom) {
    if (atom.kind != AtomKind::kSymbol && atom.bounds.low == atom.bounds.high &&
        std::abs(atom.bounds.low) < kUnbounded) {
      return atom.bounds.low;
    }
    return sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
  }

  // Operands in a fixed order, so that min(a, b) equals min(b, a).
  static Dim commutative(AtomKind kind, const Dim& a, const Dim& b, Interval bounds) {
    const bool swap = std::is_gt(order(a, b));
    return from_atom({kind, -1, swap ? b : a, swap ? a : b, bounds});
  }

  // a = quotient * divisor + rest, where the quotient takes every term that divides exactly.
  static std::array<Dim, 2> split(const Dim& a, const Dim& divisor) {
    const std::vector<Summand> by = terms_of(divisor);
    if (by.size() != 1)
      return a == divisor && !by.empty() ? std::array<Dim, 2>{1, 0} : std::array<Dim, 2>{0, a};
    const auto less = [](const auto& x, const auto& y) { return std::is_lt(order(x, y)); };
    const Factors& needed = by[0].factors;
    std::vector<Summand> quotient;
    std::vector<Summand> rest;
    for (Summand& term : terms_of(a)) {
      const Factors& has = term.factors;
      if (apply(AtomKind::kFloorMod, term.coefficient, by[0].coefficient) != 0 ||
          !std::includes(has.begin(), has.end(), needed.begin(), needed.end(), less)) {
        rest.push_back(std::move(term));
        continue;
      }
      Summand& part = quotient.emplace_back(Summand{term.coefficient / by[0].coefficient, {}});
      std::set_difference(has.begin(), has.end(), needed.begin(), needed.end(),
                          std::back_inserter(part.factors), less);
    }
    return {sum(std::move(quotient)), sum(std::move(rest))};
  }
};

Dim Dim::symbol(SymbolId id, Interval bounds) {
  return DimPolynomial::from_atom({.symbol = id, .bounds = bounds});
}

int64_t Dim::constant() const {
  if (terms_) {
    throw Error(ErrorCode::kUnsupported, "a size that must be fixed varies ({})", to_string());
  }
  return constant_;
}

std::optional<SymbolId> Dim::as_symbol() const {
  if (!terms_ || terms_->terms.size() != 1) return std::nullopt;
  const Summand& term = terms_->terms[0];
  if (term.coefficient != 1 || term.factors.size() != 1) return std::nullopt;
  if (term.factors[0]->kind != AtomKind::kSymbol) return std::nullopt;
  return term.factors[0]->symbol;
}

Interval Dim::bounds() const { return terms_ ? terms_->bounds : Interval{constant_, constant_}; }

bool Dim::depends_on(SymbolId id) const {
  if (!terms_) return false;
  for (const Summand& term : terms_->terms) {
    for (const auto& atom : term.factors) {
      if (atom->symbol == id || atom->left.depends_on(id) || atom->right.depends_on(id))
        return true;
    }
  }
  return false;
}

int64_t Dim::evaluate_terms(std::span<const int64_t> symbols) const {
  const auto value_of = [&](const Atom& atom) {
    if (atom.kind != AtomKind::kSymbol) {
      return apply(atom.kind, atom.left.evaluate(symbols), atom.right.evaluate(symbols));
    }
    MINNOW_ASSERT(atom.symbol < std::ssize(symbols));
    const int64_t value = symbols[atom.symbol];
    // Expressions were simplified on the strength of the bounds.
    if (value < atom.bounds.low || value > atom.bounds.high) {
      throw Error(ErrorCode::kInvalidArgument, "a size of {} is outside its range, {} to {}", value,
                  atom.bounds.low, atom.bounds.high);
    }
    return value;
  };
  int64_t total = 0;
  for (const Summand& term : terms_->terms) {
    int64_t value = term.coefficient;
    for (const auto& atom : term.factors) value = checked_mul(value, value_of(*atom));
    total = checked_add(total, value);
  }
  return total;
}

Dim Dim::substitute(SymbolId id, const Dim& replacement) const {
  if (!depends_on(id)) return *this;
  Dim total;
  for (const Summand& term : terms_->terms) {
    Dim value = term.coefficient;
    for (const auto& atom : term.factors) {
      if (atom->kind == AtomKind::kSymbol) {
        value = value * (atom->symbol == id ? replacement : symbol(atom->symbol, atom->bounds));
      } else {
        value = value * apply(atom->kind, atom->left.substitute(id, replacement),
                              atom->right.substitute(id, replacement));
      }
    }
    total = total + value;
  }
  return total;
}

std::optional<Dim> Dim::divide_exactly(const Dim& divisor) const {
  if (divisor == 0) return std::nullopt;
  const auto [quotient, rest] = DimPolynomial::split(*this, divisor);
  if (rest == 0) return quotient;
  return std::nullopt;
}

std::string Dim::to_string() const {
  if (!terms_) return std::to_string(constant_);
  static constexpr std::array kNames{"", "div", "mod", "min", "max"};
  std::string text;
  for (const Summand& term : terms_->terms) {
    if (!text.empty()) text += " + ";
    std::string factors;
    for (const auto& atom : term.factors) {
      factors += atom->kind == AtomKind::kSymbol
                     ? fmt::format("*s{}", atom->symbol)
                     : fmt::format("*{}({}, {})", kNames[static_cast<size_t>(atom->kind)],
                                   atom->left.to_string(), atom->right.to_string());
    }
    const bool bare = term.coefficient == 1 && !factors.empty();
    text += bare ? factors.substr(1) : std::to_string(term.coefficient) + factors;
  }
  return text;
}

bool operator==(const Dim& a, const Dim& b) { return std::is_eq(DimPolynomial::order(a, b)); }

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.constant(), b.constant());
  std::vector<Summand> terms = DimPolynomial::terms_of(a);
  for (Summand& term : DimPolynomial::terms_of(b)) terms.push_back(std::move(term));
  return DimPolynomial::sum(std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant(), b.constant());
  if (a == 1) return b;
  if (b == 1) return a;
  const std::vector<Summand> left = DimPolynomial::terms_of(a);
  const std::vector<Summand> right = DimPolynomial::terms_of(b);
  DimPolynomial::check_complexity(std::ssize(left) * std::ssize(right));
  std::vector<Summand> terms;
  for (const Summand& x : left) {
    for (const Summand& y : right) {
      Summand& term = terms.emplace_back(Summand{checked_mul(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), [](const auto& p, const auto& q) {
                   return std::is_lt(DimPolynomial::order(p, q));
                 });
    }
  }
  return DimPolynomial::sum(std::move(terms));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0 || (a.is_constant() && b.is_constant())) {
    return apply(AtomKind::kFloorDiv, a.bounds().low, b.constant());
  }
  const auto [quotient, rest] = DimPolynomial::split(a, b);
  if (rest == 0) return quotient;
  const Interval top = rest.bounds();
  const Interval bottom = b.bounds();
  Interval bounds{-kUnbounded, kUnbounded};
  if (bottom.low >= 1 && top.low > -kUnbounded) {
    bounds.low = floor_divide(top.low, top.low < 0 ? bottom.low : bottom.high);
  }
  if (bottom.low >= 1 && top.high < kUnbounded) {
    bounds.high = floor_divide(top.high, top.high < 0 ? bottom.high : bottom.low);
  }
  return quotient + DimPolynomial::from_atom({AtomKind::kFloorDiv, -1, rest, b, bounds});
}

Dim floor_mod(const Dim& a, const Dim& b) {
  if (b == 0 || (a.is_constant() && b.is_constant())) {
    return apply(AtomKind::kFloorMod, a.bounds().low, b.constant());
  }
  Dim rest = DimPolynomial::split(a, b)[1];
  if (rest == 0) return rest;
  if (b.bounds().low < 1) {
    return DimPolynomial::from_atom({AtomKind::kFloorMod, -1, rest, b, {-kUnbounded, kUnbounded}});
  }
  // Exporters wrap an index as (i + n) mod n; both signs of i fold here.
  for (const Dim& candidate : {rest, rest + b}) {
    if (candidate.bounds().low >= 0 && (b - candidate).bounds().low > 0) return candidate;
  }
  return DimPolynomial::from_atom({AtomKind::kFloorMod, -1, rest, b, {0, b.bounds().high - 1}});
}

Dim min(const Dim& a, const Dim& b) {
  const Interval gap = (a - b).bounds();
  if (gap.high <= 0) return a;
  if (gap.low >= 0) return b;
  return DimPolynomial::commutative(
      AtomKind::kMin, a, b,
      {std::min(a.bounds().low, b.bounds().low), std::min(a.bounds().high, b.bounds().high)});
}

Dim max(const Dim& a, const Dim& b) {
  const Interval gap = (a - b).bounds();
  if (gap.low >= 0) return a;
  if (gap.high <= 0) return b;
  return DimPolynomial::commutative(
      AtomKind::kMax, a, b,
      {std::max(a.bounds().low, b.bounds().low), std::max(a.bounds().high, b.bounds().high)});
}

Dim is_less(const Dim& a, const Dim& b) { return min(max(b - a, 0), 1); }

Dim product(std::span<const Dim> extents) {
  // Numbers first, so that each symbolic extent costs one multiplication of polynomials.
  int64_t number = 1;
  Dim rest = 1;
  for (const Dim& extent : extents) {
    if (extent.is_constant()) {
      number = checked_mul(number, extent.constant());
    } else {
      rest = rest * extent;
    }
  }
  return rest * number;
}

std::string to_string(std::span<const Dim> shape) {
  std::string text;
  for (const Dim& extent : shape) text += (text.empty() ? "" : ", ") + extent.to_string();
  return "[" + text + "]";
}

}  // namespace minnow
