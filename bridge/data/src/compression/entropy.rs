//! Packs the codes of a lossy chunk with asymmetric numeral systems.
//!
//! A code becomes a token, and for a large code some plain bits. The tokens in the rows above and in the plane before say
//! how rough the field is there, and so which of several tables of probabilities its token is coded with.
//!
//! The coder is written out here, since one from a library took three times as long with a choice of table for each token.

use super::quantizer::EXACT;
use crate::numbers::each;
use crate::vectorised::vectorised;

/// The token 0 is for [`EXACT`]. So many after it stand for one small code each, and then four for each power of two.
const DIRECT: u32 = 32;
const TOKENS: usize = 1 + DIRECT as usize + 4 * 27;

/// For each token, the lowest word that it stands for, and how many low bits it leaves open.
const WORDS: [(u32, u32); 256] = {
    let mut words = [(u32::MAX, 0); 256];
    let mut token = 1;
    while token < TOKENS as u32 {
        words[token as usize] = match token.checked_sub(DIRECT + 1) {
            None => (token - 1, 0),
            Some(rank) => ((4 + rank % 4) << (rank / 4 + DIRECT.ilog2() - 2), rank / 4 + DIRECT.ilog2() - 2),
        };
        token += 1;
    }
    words
};

/// The probabilities of a table add up to this.
const CERTAIN: u32 = 1 << 12;

/// For each table but the first, the least sum of the neighbours' sizes that leads to it.
const THRESHOLDS: [u8; 15] = [1, 2, 3, 5, 7, 10, 14, 19, 27, 38, 54, 78, 115, 170, 250];
const TABLES: usize = THRESHOLDS.len() + 1;

/// With fewer codes than this, more tables than one would cost more than they save.
const FEW: usize = 1 << 13;

/// So many coders take turns, which lets them work at once on one core.
const CODERS: usize = 4;

/// So many tables are chosen at once.
const VECTOR: usize = 32;

/// A coder's state is never below this. It gives and takes 16 bits at a time.
const LEAST_STATE: u32 = 1 << 16;

/// What a chunk has of its codes.
pub struct Packed<Bytes> {
    /// For each table, the number of tokens and their probabilities, all as `u16`.
    pub tables: Bytes,
    /// The coders' last states, and then the words that they have given, the last first.
    pub tokens: Bytes,
    pub bits: Bytes,
}

/// A token's probability, and the sum of those of the tokens before it.
#[derive(Clone, Copy, Default)]
struct Interval {
    start: u16,
    len: u16,
}

/// The sizes of the tokens so far, after as many zeros as the farthest neighbour needs.
struct Neighbours {
    sizes: Vec<u8>,
    /// How far before a place its neighbours lie. The farthest is last.
    distances: [usize; 5],
    first: usize,
    has_tables: bool,
}

/// Returns about how many bits each of these codes would take.
pub fn estimate(codes: &[i32]) -> f64 {
    let mut counts = [0u32; TOKENS];
    codes.iter().step_by(13).for_each(|code| counts[usize::from(token(*code))] += 1);
    let all: u32 = counts[1..].iter().sum();
    counts[1..]
        .iter()
        .filter(|count| **count > 0)
        .map(|&count| f64::from(count) / f64::from(all))
        .map(|share| -share * share.log2())
        .sum()
}

/// `sides` says which codes are neighbours.
pub fn encode(codes: &[i32], sides: [usize; 3]) -> Packed<Vec<u8>> {
    let mut tokens = vec![0; codes.len().next_multiple_of(CODERS)];
    let mut tables = vec![0; tokens.len().next_multiple_of(VECTOR)];
    let mut bits = BitWriter::default();
    let mut neighbours = Neighbours::new(tokens.len(), sides);
    vectorised(
        #[inline(always)]
        || {
            for (tokens, codes) in tokens.chunks_mut(256).zip(codes.chunks(256)) {
                for (own, code) in tokens.iter_mut().zip(codes) {
                    *own = zigzag(*code).wrapping_add(1).min(DIRECT + 1) as u8;
                }
                if tokens.iter().fold(0, |most, own| most.max(*own)) > DIRECT as u8 {
                    for (own, code) in tokens.iter_mut().zip(codes) {
                        *own = token(*code);
                    }
                    bits.add(tokens, codes);
                }
            }
            neighbours.note(0, &tokens);
            neighbours.choose(0, &mut tables);
        },
    );
    let turns = || tables[..tokens.len()].as_chunks::<CODERS>().0.iter().zip(tokens.as_chunks::<CODERS>().0);
    let place = |table: u8, token: u8| usize::from(table) % TABLES * 256 + usize::from(token);

    // Each of two halves counts by itself, so that equal tokens in a row do not wait for each other.
    let mut counts = [[0u32; 2]; TABLES * 256];
    for (tables, tokens) in turns() {
        (0..CODERS).for_each(|coder| counts[place(tables[coder], tokens[coder])][coder % 2] += 1);
    }
    let probabilities = Vec::from_iter(counts.chunks(256).map(probabilities));
    let mut intervals = [Interval::default(); TABLES * 256];
    for (table, own) in intervals.chunks_mut(256).zip(&probabilities) {
        table.iter_mut().zip(intervals_of(own)).for_each(|(place, interval)| *place = interval);
    }

    let mut states = [LEAST_STATE; CODERS];
    let mut words = vec![0u16; tokens.len() + 1];
    let mut given = 0;
    for (tables, tokens) in turns().rev() {
        for (coder, state) in states.iter_mut().enumerate().rev() {
            let Interval { start, len } = intervals[place(tables[coder], tokens[coder])];
            let len = u32::from(len).max(1);
            let is_full = *state >> 20 >= len;
            words[given] = *state as u16;
            given += usize::from(is_full);
            let kept = *state >> (16 * u32::from(is_full));
            *state = kept / len * CERTAIN + kept % len + u32::from(start);
        }
    }
    words[..given].reverse();
    let listed =
        probabilities.iter().flat_map(|own| [own.len() as u16].into_iter().chain(own.iter().copied()));
    Packed {
        tables: listed.flat_map(u16::to_le_bytes).collect(),
        tokens: [bytemuck::cast_slice(&states), bytemuck::cast_slice::<u16, u8>(&words[..given])].concat(),
        bits: bits.bytes,
    }
}

/// Returns `None`, or codes without meaning, for what `encode` did not make.
pub fn decode(packed: &Packed<&[u8]>, count: usize, sides: [usize; 3]) -> Option<Vec<i32>> {
    let mut listed = each::<u16>(packed.tables);
    let mut intervals = [Interval::default(); TABLES * 256];
    let mut lookup = Vec::with_capacity(TABLES * CERTAIN as usize);
    for table in intervals.chunks_mut(256) {
        let tokens = usize::from(listed.next()?);
        let own = Vec::from_iter(listed.by_ref().take(tokens));
        if own.len() > TOKENS || own.iter().map(|own| u32::from(*own)).sum::<u32>() != CERTAIN {
            return None;
        }
        for (token, interval) in intervals_of(&own).enumerate() {
            table[token] = interval;
            lookup.resize(lookup.len() + usize::from(interval.len), token as u8);
        }
    }
    let lookup: &[u8; TABLES * CERTAIN as usize] = lookup[..].try_into().ok()?;
    let (states, words) = packed.tokens.split_at_checked(4 * CODERS)?;
    let mut states: [u32; CODERS] = bytemuck::pod_read_unaligned(states);
    let words = Vec::from_iter(each::<u16>(words).chain([0]));
    let mut taken = 0;

    let mut tokens = vec![0; count.next_multiple_of(CODERS)];
    let mut neighbours = Neighbours::new(tokens.len(), sides);
    let stretch = neighbours.stretch();
    let mut tables = vec![0; stretch.next_multiple_of(VECTOR)];
    let bits = [packed.bits, &[0; 8]].concat();
    let mut bits_taken = 0;
    let mut codes = vec![0; count];
    vectorised(
        #[inline(always)]
        || {
            for (first, tokens) in (0..).step_by(stretch).zip(tokens.chunks_mut(stretch)) {
                neighbours.choose(first, &mut tables[..tokens.len().next_multiple_of(VECTOR)]);
                for (tables, tokens) in
                    tables.as_chunks::<CODERS>().0.iter().zip(tokens.as_chunks_mut::<CODERS>().0)
                {
                    for (coder, state) in states.iter_mut().enumerate() {
                        let table = usize::from(tables[coder]) % TABLES;
                        let slot = *state % CERTAIN;
                        tokens[coder] = lookup[table * CERTAIN as usize + slot as usize];
                        let Interval { start, len } = intervals[table * 256 + usize::from(tokens[coder])];
                        let kept = u32::from(len) * (*state / CERTAIN) + (slot - u32::from(start));
                        let refilled = kept << 16 | u32::from(words[taken.min(words.len() - 1)]);
                        *state = std::hint::select_unpredictable(kept < LEAST_STATE, refilled, kept);
                        taken += usize::from(kept < LEAST_STATE);
                    }
                }
                neighbours.note(first, tokens);
            }
            for (codes, tokens) in codes.chunks_mut(256).zip(tokens.chunks(256)) {
                codes
                    .iter_mut()
                    .zip(tokens)
                    .for_each(|(code, token)| *code = unzigzag(u32::from(*token).wrapping_sub(1)));
                if tokens.iter().fold(0, |most, own| most.max(*own)) > DIRECT as u8 {
                    for (code, token) in codes.iter_mut().zip(tokens) {
                        let (lowest, count) = WORDS[usize::from(*token)];
                        let next: u64 =
                            bytemuck::pod_read_unaligned(&bits[(bits_taken / 8).min(bits.len() - 8)..][..8]);
                        *code = unzigzag(lowest | (next >> (bits_taken % 8)) as u32 & ((1 << count) - 1));
                        bits_taken += count as usize;
                    }
                }
            }
        },
    );
    Some(codes)
}

fn intervals_of(probabilities: &[u16]) -> impl Iterator<Item = Interval> {
    probabilities
        .iter()
        .scan(0, |end, &len| Some(Interval { start: std::mem::replace(end, *end + len), len }))
}

#[inline(always)]
fn unzigzag(word: u32) -> i32 {
    (word >> 1) as i32 ^ -((word & 1) as i32)
}

/// Orders the codes by their size: 0, -1, 1, -2 and so on. [`EXACT`] comes last.
#[inline(always)]
fn zigzag(code: i32) -> u32 {
    ((code << 1) ^ (code >> 31)) as u32
}

#[inline(always)]
fn token(code: i32) -> u8 {
    // The exponent and the first two bits of the fraction, for which there are vector instructions.
    let rank = |word: u32| (f64::from((word >> 1) as i32).to_bits() >> 50) as u32;
    let word = zigzag(code);
    let large = (rank(word) + DIRECT + 1).wrapping_sub(rank(DIRECT));
    (if word < DIRECT || code == EXACT { word.wrapping_add(1) } else { large }) as u8
}

/// Scales counts so that they add up to [`CERTAIN`]. The list ends with the last token that occurs.
fn probabilities(halves: &[[u32; 2]]) -> Vec<u16> {
    let mut counts = Vec::from_iter(halves.iter().map(|[first, second]| u64::from(first + second)));
    counts.truncate(counts.iter().rposition(|count| *count > 0).unwrap_or(0) + 1);
    let all = counts.iter().sum::<u64>().max(1);
    let is_rare = |count: &&u64| **count > 0 && **count * u64::from(CERTAIN) < 2 * all;
    let room = u64::from(CERTAIN) - counts.iter().filter(is_rare).count() as u64;
    let mut scaled =
        Vec::from_iter(counts.iter().map(|count| (count * room / all).max(*count.min(&1)) as u16));
    let rest = CERTAIN as u16 - scaled.iter().sum::<u16>();
    scaled.iter_mut().max().into_iter().for_each(|likeliest| *likeliest += rest);
    scaled
}

impl Neighbours {
    /// No neighbour is in a token's own row, so the tables for a stretch of tokens can be chosen before any is decoded.
    fn new(count: usize, [planes, rows, row]: [usize; 3]) -> Self {
        let back = rows * row;
        let row = if rows * planes > 1 { row * 17usize.div_ceil(row) } else { 17 };
        let distances =
            [row - 1, row, row + 1, 2 * row, if planes > 1 { back.max(3 * row) } else { 3 * row }];
        Self {
            sizes: vec![0; distances[4] + count + VECTOR],
            distances,
            first: distances[4],
            has_tables: count >= FEW,
        }
    }

    /// The most tokens, in whole turns of the coders, of which none is another's neighbour.
    fn stretch(&self) -> usize {
        self.distances[0] / CODERS * CODERS
    }

    /// Exact values count as large, and so get tables of their own in a field that is otherwise smooth.
    #[inline(always)]
    fn note(&mut self, first: usize, tokens: &[u8]) {
        self.sizes[self.first + first..]
            .iter_mut()
            .zip(tokens)
            .for_each(|(size, token)| *size = token.wrapping_sub(1));
    }

    /// Chooses the tables for the places from `first` on, in whole vectors.
    #[inline(always)]
    fn choose(&self, first: usize, tables: &mut [u8]) {
        if !self.has_tables {
            return;
        }
        let [left, up, right, far, back] = self
            .distances
            .map(|distance| self.sizes[self.first + first - distance..].as_chunks::<VECTOR>().0);
        for (vector, tables) in tables.as_chunks_mut::<VECTOR>().0.iter_mut().enumerate() {
            let near = [left[vector], up[vector], up[vector], right[vector], far[vector], back[vector]];
            for (lane, table) in tables.iter_mut().enumerate() {
                let mut sum = 0u8;
                for sizes in &near {
                    sum = sum.saturating_add(sizes[lane]);
                }
                *table = 0;
                for least in THRESHOLDS {
                    *table += u8::from(sum >= least);
                }
            }
        }
    }
}

#[derive(Default)]
struct BitWriter {
    /// The last byte has the bits that do not yet fill one.
    bytes: Vec<u8>,
    count: usize,
}

impl BitWriter {
    /// Adds the bits that these tokens leave open. It has no branch, since large codes come at random.
    #[inline(always)]
    fn add(&mut self, tokens: &[u8], codes: &[i32]) {
        let mut count = self.count;
        self.bytes.resize(count / 8 + 4 * codes.len() + 8, 0);
        let bytes = &mut self.bytes[..];
        let mut held = u64::from(bytes[count / 8]);
        for (token, code) in tokens.iter().zip(codes) {
            let (_, open) = WORDS[usize::from(*token)];
            held |= u64::from(zigzag(*code) & ((1 << open) - 1)) << (count % 8);
            bytes[count / 8..][..8].copy_from_slice(&held.to_le_bytes());
            held >>= (count % 8 + open as usize) / 8 * 8;
            count += open as usize;
        }
        self.count = count;
        self.bytes.truncate(count.div_ceil(8));
    }
}
