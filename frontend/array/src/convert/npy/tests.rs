use std::fs;
use std::path::PathBuf;

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/convert/npy/fixtures").join(name)
}

/// A version 1 file with any header.
fn file(descriptor: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': {shape}}}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), elements].concat()
}

fn refusal(bytes: &[u8]) -> String {
    let error = DynArray::read_npy(bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::File);
    error.to_string()
}

#[test]
fn every_type_reads_in_both_layouts_and_byte_orders_and_writes_back() -> Result<()> {
    let mut stream = File::open(fixture("types.npy")).unwrap();
    for &dtype in DType::PLAIN {
        let expected = Array::<i32>::positions([24], 0).reshape([2, 3, 4]).cast_to(dtype).to_string();
        for _ in 0..2 {
            let (read, mut written) = (DynArray::read_npy(&mut stream)?, Vec::new());
            read.write_npy(&mut written)?;
            for array in [read, DynArray::read_npy(&written[..])?] {
                assert_eq!((array.dtype()?, &array.to_string()), (dtype, &expected));
            }
        }
    }
    Ok(())
}

#[test]
fn halves_and_complex_numbers_read_and_write_back() -> Result<()> {
    for (name, dtype) in [("float16.npy", DType::F16), ("complex.npy", DType::C64)] {
        let (read, mut written) = (DynArray::load_npy(fixture(name))?, Vec::new());
        assert_eq!((read.dtype()?, read.cast::<f32>().to_vec()?), (dtype, vec![1.0; 2]));
        read.write_npy(&mut written)?;
        assert_eq!(DynArray::read_npy(&written[..])?.eq(&read).to_vec()?, [true; 2]);
    }
    let refused = Array::from(vec![crate::bf16::ONE]).write_npy(Vec::new()).unwrap_err();
    assert!(refused.to_string().contains("cannot hold bf16"));
    Ok(())
}

#[test]
fn later_versions_rank_0_and_empty_arrays_read_and_save() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let cases: [(_, &[usize], _); 4] = [
        ("version2.npy", &[2], "[ 1.5 -2. ]"),
        ("version3.npy", &[2], "[ 1.5 -2. ]"),
        ("rank0.npy", &[], "2.5"),
        ("empty.npy", &[2, 0, 3], "[]"),
    ];
    for (name, shape, text) in cases {
        let (original, copy) = (fixture(name), folder.path().join(name));
        DynArray::load_npy(&original)?.save_npy(&copy)?;
        for array in [DynArray::load_npy(original)?, DynArray::load_npy(copy)?] {
            assert_eq!((&*array.shape()?, &*array.to_string()), (shape, text));
        }
    }
    Ok(())
}

#[test]
fn an_array_longer_than_one_read_is_whole() -> Result<()> {
    let (values, mut bytes) = ((0..5 * FIRST_READ_ELEMENTS as u32).collect::<Vec<_>>(), Vec::new());
    Array::from(values.clone()).write_npy(&mut bytes)?;
    assert_eq!(DynArray::read_npy(&bytes[..])?.typed::<u32>().to_vec()?, values);
    Ok(())
}

#[test]
fn any_byte_but_0_is_true() -> Result<()> {
    let mask = DynArray::read_npy(&file("|b1", "(4,)", &[0, 255, 1, 2])[..])?;
    assert_eq!(mask.cast::<u8>().to_vec()?, [0, 1, 1, 1]);
    assert_eq!((!mask.typed::<bool>()).to_vec()?, [true, false, false, false]);
    Ok(())
}

#[test]
fn a_file_that_cannot_be_an_array_is_named_with_the_cause() {
    let cases = [
        ("object.npy", "is object"),
        ("string.npy", "is string"),
        ("date.npy", "is date or time"),
        ("structured.npy", "is structured"),
        ("archive.npz", ".npz archive"),
        ("make.py", "not a .npy file"),
        ("absent.npy", "os error"),
    ];
    for (name, cause) in cases {
        let message = DynArray::load_npy(fixture(name)).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = fs::read(fixture("version2.npy")).unwrap();
    (0..whole.len()).for_each(|length| assert!(refusal(&whole[..length]).contains("cut off"), "{length}"));
}

#[test]
fn a_header_is_not_trusted() {
    let cases = [
        (file("<f8", "(1000000000000000,)", &[0; 64]), "cut off"),
        (file("<f8", "(4294967296, 4294967296, 0)", &[]), "limit of 2^56"),
        (file("<f8", "(-1,)", &[]), "header is damaged"),
        (file("|u1", &format!("({})", "1,".repeat(33)), &[0]), "33 axes"),
        (file("|u1", &"(".repeat(4000), &[]), "structured"),
        ([MAGIC, &[2, 0], &[255; 4]].concat(), "4294967295 bytes"),
        ([MAGIC, &[4, 0], &[0; 4]].concat(), "version is 4.0"),
    ];
    for (bytes, cause) in cases {
        assert!(refusal(&bytes).contains(cause), "{}", refusal(&bytes));
    }
}

#[test]
fn a_failed_save_leaves_the_folder_as_it_was() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, array) = (folder.path().join("kept.npy"), Array::from(vec![1, 2]));
    array.save_npy(&path)?;
    assert!(array.reshape([3]).save_npy(&path).is_err());
    assert!(array.save_npy(folder.path()).unwrap_err().to_string().contains("not a plain file"));
    assert!(array.save_npy(folder.path().join("no/such.npy")).unwrap_err().to_string().contains("such.npy"));
    assert_eq!(DynArray::load_npy(&path)?.to_string(), "[1 2]");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Ok(())
}
