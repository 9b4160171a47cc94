use std::fs;
use std::sync::Arc;

use coldfront_archiver::*;
use fastrand::Rng;

use crate::fixtures::*;

#[track_caller]
fn assert_damaged<T: std::fmt::Debug>(outcome: Result<T>, lake: &Lake, written: &WrittenFile) {
    assert!(
        matches!(&outcome, Err(Error::Damaged { url, .. }) if *url == lake.store.url_of(&written.file.path)),
        "{:?}",
        outcome.err()
    );
}

#[test]
fn a_changed_short_long_or_missing_file_is_an_error_that_names_it() {
    let (lake, fields, mut rng) = (Lake::new(), key_and_text(), Rng::with_seed(1));
    let written = lake.export_one_file(&lake.options(&fields), &rows_with_keys(0..20_000));
    let path = lake.on_disk(&written.file.path);
    let sound = fs::read(&path).unwrap();
    // Between them, a scan with the row ids and a search read every part of the file.
    let fields = [&fields[..], &[Field::new(ROW_ID_FIELD, "id", Kind::Long)]].concat();
    let search =
        || lake.open(&written).select(&Filter::Compare(1, Comparison::Eq, Scalar::Int(7)), &Default::default());
    let read = || lake.batches(&written, &fields, &Arc::default()).and(search());

    let flipped = (0..40).map(|_| rng.usize(..sound.len())).chain([0, sound.len() - 1]);
    let flipped = flipped.chain((sound.len() - 2000..sound.len()).step_by(50)).map(|byte| {
        let mut bytes = sound.clone();
        bytes[byte] ^= 1 << (byte % 8);
        bytes
    });
    let cut = [0, 1, 65_536, sound.len() - 1].map(|length| sound[..length].to_vec());
    for bytes in flipped.chain(cut).chain([[&sound[..], b"x"].concat()]) {
        fs::write(&path, bytes).unwrap();
        assert_damaged(read(), &lake, &written);
        assert_damaged(lake.open(&written).verify(&written.checksum), &lake, &written);
    }
    fs::remove_file(&path).unwrap();
    assert_eq!(
        read().unwrap_err().to_string(),
        format!("file \"{}\" is missing", lake.store.url_of(&written.file.path))
    );

    fs::write(&path, &sound).unwrap();
    assert!(read().is_ok());
}

#[test]
fn a_record_that_does_not_fit_its_file_is_an_error() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let written = lake.export_one_file(&lake.options(&fields), &rows_with_keys(0..100));
    assert_damaged(lake.open(&written).verify(&[0; 32]), &lake, &written);
    let no_digests = WrittenFile { block_digests: vec![], ..written.clone() };
    let other_rows = WrittenFile { file: DataFile { rows: 99, ..written.file.clone() }, ..written.clone() };
    for record in [no_digests, other_rows] {
        assert_damaged(lake.batches(&record, &fields, &Arc::default()), &lake, &written);
    }
    let statistics = written.file.statistics.to_bytes();
    assert!((0..statistics.len()).all(|length| FileStatistics::from_bytes(&statistics[..length]).is_err()));
}

#[test]
fn a_file_of_a_newer_format_is_refused() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let written = lake.export_one_file(&lake.options(&fields), &rows_with_keys(0..100));
    let path = lake.on_disk(&written.file.path);
    // In Thrift, a key is followed by the header and the length of its value.
    let (mut bytes, version_1) = (fs::read(&path).unwrap(), b"coldfront.format\x18\x011");
    let start = bytes.windows(version_1.len()).position(|window| window == version_1).unwrap();
    bytes[start + version_1.len() - 1] = b'2';
    fs::write(&path, &bytes).unwrap();

    let block_digests = [&written.file.bytes.to_le_bytes()[..], blake3::hash(&bytes).as_bytes()].concat();
    let error = lake.batches(&WrittenFile { block_digests, ..written.clone() }, &fields, &Arc::default()).unwrap_err();
    assert!(matches!(error, Error::File { fault: Fault::Unsupported, .. }), "{error}");
    assert!(error.to_string().contains(&format!("{}\" has format 2, which is newer", written.file.path)), "{error}");
}
