// SPDX-License-Identifier: MIT
//! Threads, a channel and a panic that is caught.
use std::{panic, sync::mpsc, thread};

#[inline(never)]
fn collatz(mut n: u64) -> u64 {
    let mut steps = 0;
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

fn main() {
    let (sender, receiver) = mpsc::channel::<u64>();
    for first in 1..5 {
        let sender = sender.clone();
        thread::spawn(move || sender.send((first..8000).step_by(4).map(collatz).sum()));
    }
    drop(sender);
    panic::set_hook(Box::new(|_| {}));
    let caught = panic::catch_unwind(|| panic!()).is_err();
    println!("{} {}", receiver.iter().sum::<u64>(), caught);
}
