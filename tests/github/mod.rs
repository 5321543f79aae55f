//! The GitHub dialect, against a fake that behaves as GitHub says it does.

pub mod bench;
mod contract;
mod description;
pub mod fake;
mod issues;
mod limits;
mod pulls;
mod trust;

/// Makes a test of each story, and lists them so that their traffic can be validated too.
macro_rules! stories {
    ($($story:ident),* $(,)?) => {
        pub const STORIES: &[fn(&Bench)] = &[$($story),*];

        mod story {$(
            #[test]
            fn $story() {
                super::$story(&super::Bench::new());
            }
        )*}
    };
}
use stories;

/// Runs one call of the bench's forge to its end.
macro_rules! call {
    ($bench:ident.$method:ident($($argument:expr),*)) => {
        $bench.run(async |io| $bench.forge.$method(io, $($argument),*).await)
    };
}
use call;
