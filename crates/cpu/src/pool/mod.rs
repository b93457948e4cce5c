//! Shares a kernel's output among threads.
//!
//! The output is cut into pieces, and each thread takes the next free one, so a slow core holds
//! nobody up for long. No sum crosses two pieces. So the bits of a result do not depend on the cut,
//! or on the number of threads.
#![allow(unsafe_code)]

#[cfg(not(target_arch = "wasm32"))]
mod native;
mod piece;
#[cfg(target_arch = "wasm32")]
mod web;

#[cfg(not(target_arch = "wasm32"))]
pub use native::ThreadPool;
pub use piece::{Piece, Tiles};
#[cfg(target_arch = "wasm32")]
pub use web::{GuardedAllocator, ThreadPool};

/// Does the piece with this index. `ThreadPool::run` calls it once for each, and returns when all
/// are done.
type PieceFn<'a> = &'a (dyn Fn(usize) + Sync);

impl ThreadPool {
    /// What work is cut into at least. With more than two threads, some are often on slow cores,
    /// which then take fewer.
    pub fn fewest_pieces(&self) -> usize {
        self.threads() * if self.threads() > 2 { 4 } else { 1 }
    }

    pub fn count(&self, pieces: usize, work: impl Fn(usize) + Sync) {
        if pieces < 2 || self.threads() == 1 {
            (0..pieces).for_each(work)
        } else {
            self.run(pieces, &work)
        }
    }

    pub fn each<T: Send>(&self, tiles: Tiles<T>, work: impl Fn(Piece<T>) + Sync) {
        // SAFETY: `count` gives each index once.
        self.count(tiles.count(), |index| work(unsafe { tiles.take(index) }));
    }

    /// Like `each`, and a piece comes with its own row of `space` to work in.
    pub fn each_with<T: Send>(
        &self,
        tiles: Tiles<T>,
        space: &mut [f32],
        work: impl Fn(Piece<T>, &mut [f32]) + Sync,
    ) {
        let Some(share) = space.len().checked_div(tiles.count()) else {
            return;
        };
        let space = Tiles::rows(Piece::whole(space, share), 1);
        // SAFETY: `count` gives each index once, and `space` has at least as many rows as there are
        // tiles.
        self.count(tiles.count(), |index| unsafe {
            work(tiles.take(index), space.take(index).row(0))
        });
    }

    /// Gives `work` each row with its index. A single row stays on this thread.
    pub fn each_row<T: Send>(
        &self,
        table: &mut [T],
        width: usize,
        work: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let height = (table.len() / width).div_ceil(self.fewest_pieces());
        self.each(
            Tiles::rows(Piece::whole(table, width), height),
            |mut piece| {
                for (index, row) in piece.rows().enumerate() {
                    work(row, piece.row(index));
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_is_in_exactly_one_piece() {
        let mut random = fastrand::Rng::with_seed(1);
        for pool in [1, 2, 5].map(ThreadPool::new) {
            for _ in 0..300 {
                let rows = random.usize(..9);
                let width = random.usize(1..30);
                let size = random.usize(1..12);
                let mut table = vec![0; rows * width];
                let cut = if random.bool() {
                    Tiles::rows
                } else {
                    Tiles::columns
                };
                pool.each(cut(Piece::whole(&mut table, width), size), |mut piece| {
                    for (index, row) in piece.rows().enumerate() {
                        let places = row * width + piece.columns().start..;
                        for (value, place) in piece.row(index).iter_mut().zip(places) {
                            *value += place + 1;
                        }
                    }
                });
                assert!(table.into_iter().eq(1..=rows * width));
            }
        }
    }

    #[test]
    fn neither_a_band_nor_a_part_reaches_past_its_piece() {
        let mut table = [0; 12];
        let mut band = Piece::band(&mut table, 4, 1..3);
        ThreadPool::new(2).each(
            Tiles::columns(band.part(1..usize::MAX), usize::MAX),
            |mut piece| {
                for index in 0..piece.rows().len() {
                    piece.row(index).fill(1);
                }
            },
        );
        assert_eq!(table, [0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 0]);
        assert!(std::panic::catch_unwind(|| Piece::band(&mut [0; 12], 4, 1..5).rows()).is_err());
        assert!(
            std::panic::catch_unwind(|| Piece::whole(&mut [0; 12], 4).part(0..2).row(2).len())
                .is_err()
        );
    }

    #[test]
    fn pieces_really_run_side_by_side_also_after_a_sleep() {
        let pool = ThreadPool::new(3);
        let meeting = std::sync::Barrier::new(3);
        for _ in 0..2 {
            let mut is_leader = [false; 3];
            pool.each_row(&mut is_leader, 1, |_, row| {
                row[0] = meeting.wait().is_leader()
            });
            assert_eq!(is_leader.iter().filter(|&&is_leader| is_leader).count(), 1);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    #[test]
    #[should_panic(expected = "a piece of a kernel failed")]
    fn a_panic_in_a_piece_reaches_the_caller() {
        ThreadPool::new(2).count(8, |index| assert_ne!(index, 3));
    }
}
