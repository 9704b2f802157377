use wasmpi_abi::{Field, Number, Signature, Type};

use super::number::{NumberLayout, Scalar};
use super::{Schema, call_digest};

#[test]
fn an_integer_is_read_exactly_or_not_at_all() {
    let read = |text| Scalar::parse(text, Number::I128).ok();
    for (text, value) in [
        ("+7", 7),
        ("-0", 0),
        ("1e3", 1000),
        ("3.0", 3),
        ("-1.50D2", -150),
        ("100e-2", 1),
        (".0e999", 0),
    ] {
        assert_eq!(read(text), Some(Scalar::signed(value)), "{text}");
    }
    assert_eq!(read("9007199254740993.0"), Some(Scalar::Natural((1 << 53) + 1)));
    for text in
        ["", "-", ".", "1.5", "1e-1", "1e", "1e99", "1e99999999999", "0x10", "1 2", "--1", "NaN"]
    {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn numbers_are_the_bytes_that_postcard_writes() {
    macro_rules! check {
        ($($rust:ident $number:ident $scalar:path,)*) => {$(
            for value in [$rust::MIN, $rust::MIN / 3 as $rust, 1 as $rust, $rust::MAX] {
                let scalar = $scalar(value.into());
                let mut bytes = Vec::new();
                scalar.write(Number::$number, NumberLayout::Postcard, &mut bytes).unwrap();
                assert_eq!(bytes, postcard::to_stdvec(&value).unwrap());
                assert_eq!(Scalar::read(Number::$number, NumberLayout::Postcard, &mut &bytes[..]).unwrap(), scalar);
                assert_eq!(Scalar::read(Number::$number, NumberLayout::Packed, &mut &value.to_le_bytes()[..]).unwrap(), scalar);
            }
        )*};
    }
    check! {
        u8 U8 Scalar::Natural, u16 U16 Scalar::Natural, u32 U32 Scalar::Natural, u64 U64 Scalar::Natural,
        i8 I8 Scalar::signed, i16 I16 Scalar::signed, i32 I32 Scalar::signed, i64 I64 Scalar::signed,
        u128 U128 Scalar::Natural, i128 I128 Scalar::signed, f32 F32 Scalar::F32, f64 F64 Scalar::F64,
    }
}

#[test]
fn a_varint_may_be_padded_only_as_far_as_postcard_allows() {
    for padding in 0..8 {
        let bytes = [vec![0x80; padding], vec![0]].concat();
        let read = |number| Scalar::read(number, NumberLayout::Postcard, &mut &bytes[..]).is_ok();
        assert_eq!(read(Number::I16), postcard::from_bytes::<i16>(&bytes).is_ok());
        assert_eq!(read(Number::Usize), postcard::from_bytes::<u32>(&bytes).is_ok());
    }
}

#[test]
fn a_digest_ends_however_many_empty_values_are_claimed() {
    let params = vec![Field { name: "x".into(), ty: 1 }];
    let types = vec![Type::Unit, Type::Map(0, 0)];
    let schema =
        Schema::new(Signature { name: "t".into(), doc: String::new(), params, result: 0, types })
            .unwrap();
    let digest =
        |count: u64| call_digest(&(), &schema, &postcard::to_stdvec(&count).unwrap().into());
    assert_ne!(digest(u64::MAX), digest(u64::MAX - 1));
}
