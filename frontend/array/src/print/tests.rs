use super::*;
use crate::{Complex, Edge, Element};

fn repeated<T: Element>(values: Vec<T>, shape: &[usize]) -> DynArray {
    let elements = values.into_iter().cycle().take(shape.iter().product()).collect();
    Array::from_vec(elements, shape).unwrap().to_dyn()
}

#[test]
fn arrays_print_as_numpy_printed_them() {
    for case in include_str!("cases.txt").split("> ").skip(1) {
        let (description, expected) = case.split_once('\n').unwrap();
        let words = description.split_whitespace().collect_vec();
        let dtype = *DType::ALL.iter().find(|dtype| dtype.name() == words[0]).unwrap();
        let shape = words[1].split(['[', ',', ']']).filter_map(|extent| extent.parse().ok()).collect_vec();
        let values = words[2..].iter();
        let wide = if dtype.is_complex() {
            let parts =
                values.map(|word| Scalar::parse(DType::C128, word).unwrap().parts().map(Scalar::to_float));
            repeated(parts.map(|[re, im]| Complex::new(re, im)).collect(), &shape)
        } else if dtype.is_float() {
            repeated(values.map(|word| word.parse::<f64>().unwrap()).collect(), &shape)
        } else {
            repeated(values.map(|word| word.parse::<i128>().unwrap() as i64).collect(), &shape)
        };
        let lazy = wide.cast_to(dtype);
        for array in [Target::named("reference").unwrap().eval(&lazy).unwrap(), lazy] {
            assert_eq!(array.to_string(), expected.trim_end(), "{description}");
        }
    }
}

#[test]
fn every_half_prints_with_digits_that_give_it_back() {
    for (dtype, most_digits) in [(DType::F16, 5), (DType::BF16, 4)] {
        let halves = (0..1 << 15).map(|bits| Scalar::from_bits(dtype, bits));
        for half in halves.filter(|half| half.to_float().is_finite()) {
            let text = alone(half);
            let digits = text.split('e').next().unwrap().replace('.', "");
            assert!(
                Scalar::parse(dtype, &text) == Some(half) && digits.trim_matches('0').len() <= most_digits,
                "{text}"
            );
        }
    }
}

#[test]
fn an_error_is_printed_in_place_of_the_elements() {
    let array = Array::from(vec![1, 2]);
    assert!(array.reshape([3]).to_string().starts_with("error: reshape: "));
    assert!(array.take(0, &Array::from(vec![5]), Edge::Error).to_string().starts_with("error: take: "));
}

#[test]
fn an_array_whose_shape_depends_on_data_prints() {
    let array = Array::from(vec![1, -2, 3]);
    assert_eq!(array.filter(&array.gt(0)).to_string(), "[1 3]");
}

#[cfg(feature = "cpu")]
#[test]
fn only_the_ends_of_a_lazy_array_are_computed() {
    let huge = Array::<i64>::positions([1i64 << 50], 0) % 1000;
    assert_eq!(huge.to_string(), "[  0   1   2 ... 621 622 623]");
}

#[test]
fn a_result_is_summarised_on_its_own_device() -> Result<()> {
    for device in Target::available() {
        let target = Target::open(&device.name)?;
        let result = target.eval(Array::<i32>::positions([5000], 0))?;
        let launches = target.stats().launches;
        assert_eq!(result.to_string(), "[   0    1    2 ... 4997 4998 4999]", "{}", device.name);
        let on_device = device.capabilities.family != fusewire_ir::Family::Cpu;
        assert_eq!(target.stats().launches > launches, on_device, "{}", device.name);
    }
    Ok(())
}
