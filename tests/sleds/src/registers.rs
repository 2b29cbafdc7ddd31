//! Functions whose arguments and results fill the registers.

use std::arch::x86_64::{__m256d, _mm256_add_pd, _mm256_mul_pd};
use std::hint::black_box;
use std::mem::transmute;

#[inline(never)]
#[allow(clippy::too_many_arguments, reason = "it fills the registers")]
extern "C" fn scalars(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: f64, h: f64, i: f32) -> u128 {
    u128::from(a + 3 * b + 5 * c + 7 * d) << 64 | u128::from(11 * e + 13 * f + (g * h + f64::from(i)) as u64)
}

#[inline(never)]
#[target_feature(enable = "avx")]
#[allow(
    improper_ctypes_definitions,
    clippy::too_many_arguments,
    reason = "only this ABI passes vectors in registers"
)]
extern "C" fn vectors(
    a: __m256d,
    b: __m256d,
    c: __m256d,
    d: __m256d,
    e: __m256d,
    f: __m256d,
    g: __m256d,
    h: __m256d,
) -> __m256d {
    let products = [(a, b), (c, d), (e, f), (g, h)].map(|(one, other)| _mm256_mul_pd(one, other));
    _mm256_add_pd(_mm256_add_pd(products[0], products[1]), _mm256_add_pd(products[2], products[3]))
}

#[target_feature(enable = "avx")]
fn call_vectors(round: f64) -> [f64; 4] {
    // SAFETY: a vector is four numbers, both ways.
    unsafe {
        let [a, b, c, d, e, f, g, h] = black_box(std::array::from_fn(|at| {
            transmute::<[f64; 4], __m256d>([1.0, 2.0, 3.0, 4.0].map(|lane| lane * round + at as f64))
        }));
        transmute(vectors(a, b, c, d, e, f, g, h))
    }
}

/// This convention keeps `rsi`, `rdi` and ten vector registers for the caller.
#[inline(never)]
extern "win64" fn windows(a: f64, b: u64) -> f64 {
    black_box(a) + b as f64
}

#[inline(never)]
fn fails() -> i32 {
    // SAFETY: no arguments are pointers.
    black_box(unsafe { libc::close(-1) })
}

/// The first round takes the slow path, and later ones the hot path unless a setting rules that out.
pub(crate) fn print_results() {
    assert!(is_x86_feature_detected!("avx"), "this test needs AVX");
    for round in (1..4).map(black_box) {
        let number = round as f64;
        let ([a, b, c, d, e, f], [g, h]) = black_box(([round, 2, 3, 4, 5, 6], [number, 8.0]));
        println!("{}", scalars(a, b, c, d, e, f, g, h, black_box(9.0)));
        // SAFETY: the CPU has AVX.
        println!("{:?}", unsafe { call_vectors(number) });
        let kept = black_box([number; 8]).map(f64::sqrt);
        println!("{}", windows(kept[0], round) + kept.iter().sum::<f64>());
        println!("{:?}", (fails(), std::io::Error::last_os_error().raw_os_error()));
    }
}
