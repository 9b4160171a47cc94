//! `money` as the C locale prints it. PostgreSQL's own functions follow `lc_monetary`, which is slow to switch.

pub fn write_text(cents: i64, text: &mut Vec<u8>) {
    text.extend_from_slice(if cents < 0 { b"-$" } else { b"$" });
    let (whole, fraction) = (cents.unsigned_abs() / 100, (cents.unsigned_abs() % 100) as u8);
    let mut buffer = itoa::Buffer::new();
    for group in buffer.format(whole).as_bytes().rchunks(3).rev() {
        text.extend_from_slice(group);
        text.push(b',');
    }
    text.pop();
    text.extend_from_slice(&[b'.', b'0' + fraction / 10, b'0' + fraction % 10]);
}

pub fn from_text(text: &[u8]) -> Option<i64> {
    // Summed with its sign, since the lowest amount has no positive counterpart.
    let sign = if text.starts_with(b"-") { -1 } else { 1 };
    let mut digits = text.iter().filter(|byte| byte.is_ascii_digit());
    digits.try_fold(0i64, |cents, digit| cents.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0')))
}
