// Fast Fourier transforms for correlations, with one complex sequence in each lane of a packet.
//
// A sequence is a polynomial modulo xⁿ − 1. Each step splits a polynomial modulo x²ʰ − w² into its
// remainders modulo xʰ − w and xʰ + w. This leaves the frequencies in bit-reversed order, which a
// correlation never has to undo, and it needs only one root w for each block.
#pragma once

#include <complex>
#include <numbers>

#include "simd/packet.h"

namespace mercer {

class FourierTransform {
 public:
  using P = Packet<double>;

  // A term of the sequences is a packet of real parts, and then a packet of imaginary parts.
  static constexpr Index kTermSize = 2 * P::kSize;

  // The length is a power of two, and at least 2.
  explicit FourierTransform(Index length) : length_(length), roots_(length / 2) {
    for (Index block = 0; block < length / 2; ++block) {
      double half_turns = 0;
      double digit = 0.5;
      for (Index bits = block; bits > 0; bits /= 2, digit /= 2) {
        if (bits % 2 == 1) half_turns += digit;
      }
      roots_[block] = std::polar(1.0, -std::numbers::pi * half_turns);
    }
  }

  Index length() const { return length_; }

  void forward(double* terms) const { split(terms, length_, 0); }

  // Undoes `forward` for one sequence, except that the result is `length` times too large.
  void backward(std::complex<double>* values) const {
    for (Index half = 1; half < length_; half *= 2) {
      for (Index block = 0; block < length_ / (2 * half); ++block) {
        std::complex<double>* low = values + 2 * half * block;
        for (Index at = 0; at < half; ++at) {
          const std::complex<double> difference = low[at] - low[at + half];
          low[at] += low[at + half];
          low[at + half] = difference * std::conj(roots_[block]);
        }
      }
    }
  }

  struct Complex {
    P real;
    P imag;

    static Complex load(const double* term) { return {P::load(term), P::load(term + P::kSize)}; }
    void store(double* term) const {
      real.store(term);
      imag.store(term + P::kSize);
    }
  };

 private:
  Complex root(Index block) const {
    return {P::all(roots_[block].real()), P::all(roots_[block].imag())};
  }

  // (a, b) becomes (a + w·b, a − w·b).
  static void butterfly(Complex& a, Complex& b, Complex w) {
    const P real = multiply_add(w.real, b.real, multiply_add(-w.imag, b.imag, a.real));
    const P imag = multiply_add(w.real, b.imag, multiply_add(w.imag, b.real, a.imag));
    b = {multiply_add(P::all(2), a.real, -real), multiply_add(P::all(2), a.imag, -imag)};
    a = {real, imag};
  }

  [[gnu::flatten]] void one_step(double* terms, Index length, Index block) const {
    const Complex w = root(block);
    const Index half = length / 2 * kTermSize;
    for (double* term = terms; term < terms + half; term += kTermSize) {
      Complex a = Complex::load(term);
      Complex b = Complex::load(term + half);
      butterfly(a, b, w);
      a.store(term);
      b.store(term + half);
    }
  }

  [[gnu::flatten]] void two_steps(double* terms, Index length, Index block) const {
    const Complex outer = root(block);
    const Complex low = root(2 * block);
    const Complex high = root(2 * block + 1);
    const Index quarter = length / 4 * kTermSize;
    for (double* term = terms; term < terms + quarter; term += kTermSize) {
      Complex a = Complex::load(term);
      Complex b = Complex::load(term + quarter);
      Complex c = Complex::load(term + 2 * quarter);
      Complex d = Complex::load(term + 3 * quarter);
      butterfly(a, c, outer);
      butterfly(b, d, outer);
      butterfly(a, b, low);
      butterfly(c, d, high);
      a.store(term);
      b.store(term + quarter);
      c.store(term + 2 * quarter);
      d.store(term + 3 * quarter);
    }
  }

  // It goes depth first, so that most steps work within the cache.
  void split(double* terms, Index length, Index block) const {
    const Index parts = std::countr_zero(static_cast<std::uint64_t>(length)) % 2 == 1 ? 2 : 4;
    parts == 2 ? one_step(terms, length, block) : two_steps(terms, length, block);
    if (length == parts) return;
    for (Index part = 0; part < parts; ++part) {
      split(terms + part * (length / parts) * kTermSize, length / parts, parts * block + part);
    }
  }

  Index length_;
  std::vector<std::complex<double>> roots_;
};

}  // namespace mercer
