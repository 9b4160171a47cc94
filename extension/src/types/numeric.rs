//! `numeric`'s binary form, to and from decimals and text.
//!
//! A value is a header and groups of four decimal digits, the first of which counts 10000 to the power `weight`. What
//! is written here equals, byte for byte, what PostgreSQL makes of the same number.

use super::bytes_at;

const KIND_MASK: u16 = 0xC000;
const LONG_NEGATIVE: u16 = 0x4000;
const LONG_SCALE_MASK: u16 = 0x3FFF;
const SHORT: u16 = 0x8000;
const SHORT_NEGATIVE: u16 = 0x2000;
const SHORT_SCALE_SHIFT: u16 = 7;
const SHORT_MAX_SCALE: u16 = 63;
const SHORT_WEIGHT_MASK: u16 = 0x7F;

const SPECIAL_VALUES: [(u16, &[u8]); 3] = [(0xC000, b"NaN"), (0xD000, b"Infinity"), (0xF000, b"-Infinity")];

const GROUP: u16 = 10_000;
const GROUP_DIGITS: usize = 4;

const POWERS_OF_TEN: [u128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A number that is neither NaN nor infinite.
pub struct Finite<'a> {
    negative: bool,
    weight: i32,
    /// How many digits are shown after the point.
    pub scale: u16,
    groups: &'a [[u8; 2]],
}

impl<'a> Finite<'a> {
    #[inline]
    pub fn read(payload: &'a [u8]) -> Option<Self> {
        let header = u16::from_le_bytes(bytes_at(payload, 0));
        let (negative, weight, scale, groups) = match header & KIND_MASK {
            KIND_MASK => return None,
            SHORT => {
                let weight = ((header as u8) << 1) as i8 >> 1;
                let scale = header >> SHORT_SCALE_SHIFT & SHORT_MAX_SCALE;
                (header & SHORT_NEGATIVE != 0, weight.into(), scale, &payload[2..])
            }
            sign => {
                let weight = i16::from_le_bytes(bytes_at(payload, 2));
                (sign == LONG_NEGATIVE, weight.into(), header & LONG_SCALE_MASK, &payload[4..])
            }
        };
        Some(Self { negative, weight, scale, groups: groups.as_chunks().0 })
    }

    /// The number times ten to the power `scale`, if that is a whole number of at most `precision` digits.
    #[inline]
    pub fn unscaled(&self, precision: u8, scale: u8) -> Option<i128> {
        let Some((&last, leading)) = self.groups.split_last() else { return Some(0) };
        let append = |sum: u128, width: u16, digits: u16| sum.checked_mul(width.into())?.checked_add(digits.into());
        let leading = leading.iter().try_fold(0, |sum, &group| append(sum, GROUP, u16::from_le_bytes(group)))?;
        let last = u16::from_le_bytes(last);
        let magnitude = match GROUP_DIGITS as i32 * (self.weight + 1 - self.groups.len() as i32) + i32::from(scale) {
            zeros @ 0.. => append(leading, GROUP, last)?.checked_mul(*POWERS_OF_TEN.get(zeros as usize)?)?,
            surplus @ -3.. => {
                let divisor = POWERS_OF_TEN[-surplus as usize] as u16;
                last.is_multiple_of(divisor).then(|| append(leading, GROUP / divisor, last / divisor))??
            }
            _ => return None,
        };
        let sign = if self.negative { -1 } else { 1 };
        (magnitude < POWERS_OF_TEN[usize::from(precision)]).then(|| sign * magnitude as i128)
    }

    /// It is printed with at least this many.
    pub fn least_digits(&self) -> usize {
        GROUP_DIGITS * self.weight.max(0) as usize + usize::from(self.scale)
    }

    /// The four digits that count 10000 to the power `weight`.
    #[inline]
    fn digits_at(&self, weight: i32) -> [u8; GROUP_DIGITS] {
        let group = usize::try_from(self.weight - weight).ok().and_then(|index| self.groups.get(index));
        let group = group.map_or(0, |&bytes| u16::from_le_bytes(bytes));
        [group / 1000, group / 100 % 10, group / 10 % 10, group % 10].map(|digit| b'0' + digit as u8)
    }
}

/// Appends what `numeric_out` prints.
#[inline]
pub fn write_text(payload: &[u8], text: &mut Vec<u8>) {
    let Some(number) = Finite::read(payload) else {
        let header = u16::from_le_bytes(bytes_at(payload, 0));
        let special = SPECIAL_VALUES.iter().find(|(bits, _)| *bits == header).unwrap_or(&SPECIAL_VALUES[0]);
        return text.extend_from_slice(special.1);
    };
    if number.negative {
        text.push(b'-');
    }
    let top = number.weight.max(0);
    // Up to three leading zeros are shifted out, which takes no branch.
    let first = u32::from_le_bytes(number.digits_at(top));
    let zeros = ((first ^ u32::from_le_bytes(*b"000x")).trailing_zeros() / 8) as usize;
    text.extend_from_slice(&(first >> (8 * zeros)).to_le_bytes());
    text.truncate(text.len() - zeros);
    (0..top).rev().for_each(|weight| text.extend_from_slice(&number.digits_at(weight)));
    if number.scale > 0 {
        text.push(b'.');
        let end = text.len() + usize::from(number.scale);
        (1..=number.scale.div_ceil(4)).for_each(|place| text.extend_from_slice(&number.digits_at(-i32::from(place))));
        text.truncate(end);
    }
}

/// Appends the binary form of what [`write_text`] printed. `None` if it cannot have printed this.
pub fn from_text(text: &[u8], payload: &mut Vec<u8>) -> Option<()> {
    let (negative, unsigned) = text.strip_prefix(b"-").map_or((false, text), |unsigned| (true, unsigned));
    let (whole, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
    if whole.is_empty() {
        let (header, _) = SPECIAL_VALUES.iter().find(|(_, name)| *name == text)?;
        payload.extend_from_slice(&header.to_le_bytes());
        return Some(());
    }
    let fraction = if rest.is_empty() { rest } else { rest.strip_prefix(b".")? };
    if !fraction.iter().all(u8::is_ascii_digit) || fraction.len() > LONG_SCALE_MASK.into() {
        return None;
    }
    let value = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    let padded = |digits: &[u8]| value(digits) * POWERS_OF_TEN[GROUP_DIGITS - digits.len()] as u16;
    let groups = whole.rchunks(GROUP_DIGITS).rev().map(value).chain(fraction.chunks(GROUP_DIGITS).map(padded));
    write(negative, whole.len().div_ceil(GROUP_DIGITS) as i32 - 1, fraction.len() as u16, groups, payload);
    Some(())
}

/// Appends the binary form of `unscaled` divided by ten to the power `scale`.
#[inline]
pub fn from_unscaled(unscaled: i128, scale: u8, payload: &mut Vec<u8>) {
    let mut groups = [0; 12];
    let mut first = groups.len();
    let mut rest = unscaled.unsigned_abs();
    // The last group has room for more digits than the scale provides, unless that is a multiple of four.
    let padding = POWERS_OF_TEN[usize::from(scale).wrapping_neg() % GROUP_DIGITS] as u16;
    let mut take = |rest: &mut u128, width: u16, factor: u16| {
        // Dividing 128 bits is several times slower, and rarely needed.
        let quotient =
            u64::try_from(*rest).map_or_else(|_| *rest / u128::from(width), |small| (small / u64::from(width)).into());
        first -= 1;
        groups[first] = (*rest - quotient * u128::from(width)) as u16 * factor;
        *rest = quotient;
    };
    take(&mut rest, GROUP / padding, padding);
    while rest != 0 {
        take(&mut rest, GROUP, 1);
    }
    let weight = (groups.len() - first) as i32 - 1 - i32::from(scale.div_ceil(GROUP_DIGITS as u8));
    write(unscaled < 0, weight, scale.into(), groups[first..].iter().copied(), payload);
}

/// Appends a number without the groups of zeros at either end, under the short header wherever that fits.
#[inline]
fn write(negative: bool, mut weight: i32, scale: u16, groups: impl Iterator<Item = u16>, payload: &mut Vec<u8>) {
    let mut groups = groups.peekable();
    while groups.next_if_eq(&0).is_some() {
        weight -= 1;
    }
    let (negative, weight) = if groups.peek().is_some() { (negative, weight) } else { (false, 0) };
    if scale <= SHORT_MAX_SCALE && (-64..64).contains(&weight) {
        let sign = if negative { SHORT_NEGATIVE } else { 0 };
        let header = SHORT | sign | scale << SHORT_SCALE_SHIFT | weight as u16 & SHORT_WEIGHT_MASK;
        payload.extend_from_slice(&header.to_le_bytes());
    } else {
        payload.extend_from_slice(&(if negative { LONG_NEGATIVE | scale } else { scale }).to_le_bytes());
        payload.extend_from_slice(&(weight as i16).to_le_bytes());
    }
    let mut end = payload.len();
    for group in groups {
        payload.extend_from_slice(&group.to_le_bytes());
        if group != 0 {
            end = payload.len();
        }
    }
    payload.truncate(end);
}
