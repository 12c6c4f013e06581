//! MinHash values of texts. `prepare/minhash.py` explains the method, and has the same in NumPy.

use std::collections::HashSet;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::encoder::{Buffer, to_buffer};

const VALUES: usize = 128;
const GAP: [u8; 7] = [0xFF; 7];
/// A longer text that leaves some value unset has few distinct shingles, so repeats are removed.
const LONGEST_REPEATED: usize = 4096;

type Values = [u32; VALUES];

/// `strings` has each message's role and then its text, and `counts` each text's number of
/// messages. Returns each text's values, and its size once it is folded.
#[pyfunction]
pub fn minhashes<'py>(
    py: Python<'py>,
    strings: Vec<PyBackedStr>,
    counts: Vec<usize>,
) -> PyResult<(Buffer<'py>, Buffer<'py>)> {
    let (values, sizes): (Vec<Values>, Vec<i64>) = py.detach(|| {
        let (mut messages, mut folded, mut ends) = (strings.chunks(2), Vec::new(), Vec::new());
        let of_text = |&count: &usize| {
            folded.clear();
            ends.clear();
            ends.push(0);
            for message in messages.by_ref().take(count) {
                folded.extend(GAP);
                message.iter().for_each(|string| fold(string, &mut folded));
                ends.push(folded.len());
            }
            (minhash(&folded, &ends), folded.len() as i64)
        };
        counts.iter().map(of_text).unzip()
    });
    Ok((
        to_buffer(py, values.as_flattened())?,
        to_buffer(py, &sizes)?,
    ))
}

/// Appends the text in lower case and without white space, as far as it is ASCII.
fn fold(text: &str, folded: &mut Vec<u8>) {
    const IS_KEPT: [u8; 256] = {
        let mut is_kept = [1; 256];
        [
            is_kept[9],
            is_kept[10],
            is_kept[11],
            is_kept[12],
            is_kept[13],
            is_kept[32],
        ] = [0; 6];
        is_kept
    };
    let (start, mut count) = (folded.len(), 0);
    folded.resize(start + text.len(), 0);
    let room = &mut folded[start..];
    for byte in text.bytes() {
        room[count] = byte;
        count += usize::from(IS_KEPT[usize::from(byte)]);
    }
    room[..count].make_ascii_lowercase();
    folded.truncate(start + count);
}

fn minhash(folded: &[u8], ends: &[usize]) -> Values {
    let windows = ends
        .windows(2)
        .flat_map(|end| folded[end[0]..end[1]].windows(8));
    let shingles = windows.map(|window| u64::from_le_bytes(window.try_into().unwrap_or_default()));
    let mut values = [u32::MAX; VALUES];
    shingles
        .clone()
        .for_each(|shingle| throw(shingle, 0, &mut values));
    if folded.is_empty() || is_full(&values) {
        return values;
    }
    let shingles: Vec<u64> = match folded.len() > LONGEST_REPEATED {
        true => Vec::from_iter(shingles.collect::<HashSet<_>>()),
        false => shingles.collect(),
    };
    for round in 1..2 * VALUES {
        shingles
            .iter()
            .for_each(|&shingle| throw(shingle, round, &mut values));
        if is_full(&values) {
            break;
        }
    }
    values
}

fn is_full(values: &Values) -> bool {
    !values.contains(&u32::MAX)
}

#[inline(always)]
fn throw(shingle: u64, round: usize, values: &mut Values) {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let product = (shingle ^ ODD.wrapping_mul(round as u64)).wrapping_mul(ODD);
    let hash = (product ^ product >> 32).wrapping_mul(ODD);
    let place = if round < VALUES {
        (hash >> 57) as usize
    } else {
        round % VALUES
    };
    let value = (round as u32) << 23 | (hash >> 34) as u32 & 0x7F_FFFF;
    values[place] = values[place].min(value);
}
