//! The compressed lists of hosts, counts and ids that Slurm and Flux write.

/// The most items in a list, which is more than any machine has of anything. It is checked before a
/// list is expanded.
const MAX_ITEMS: usize = 1 << 20;
const MAX_HOST_BYTES: usize = 64 << 20;
/// The most hosts in one range, which is Slurm's own limit.
const MAX_IN_RANGE: u64 = 1 << 16;

fn too_many<T>() -> Result<T, String> {
    Err(format!("it stands for more than {MAX_ITEMS} entries"))
}

fn number(text: &str) -> Result<u64, String> {
    let digits = Some(text).filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    digits
        .and_then(|digits| digits.parse().ok())
        .ok_or_else(|| format!("`{text:.20}` is not a number in range"))
}

/// Expands a list of hosts, such as `wren[08-11],kite`.
pub(crate) fn hosts(list: &str) -> Result<Vec<String>, String> {
    let mut hosts = Vec::new();
    let mut bytes = 0;
    let mut in_group = false;
    let is_separator = |c: char| {
        in_group = (in_group || c == '[') && c != ']';
        !in_group && matches!(c, ',' | ' ' | '\t' | '\n')
    };
    for item in list.split(is_separator).filter(|item| !item.is_empty()) {
        let (groups, suffix) = groups(item)?;
        let count = groups.iter().try_fold(1usize, |count, group| count.checked_mul(group.len()));
        let Some(count) = count.filter(|count| *count <= MAX_ITEMS - hosts.len()) else {
            return too_many();
        };
        for mut index in 0..count {
            // Slurm varies the last group fastest, and then the others from the left.
            let mut picks = vec![0; groups.len()];
            for group in (0..groups.len()).map(|turn| (turn + groups.len() - 1) % groups.len()) {
                (picks[group], index) = (index % groups[group].len(), index / groups[group].len());
            }
            let host =
                groups.iter().zip(picks).map(|(group, pick)| group.name(pick)).collect::<String>()
                    + suffix;
            bytes += host.len();
            if bytes > MAX_HOST_BYTES {
                return too_many();
            }
            hosts.push(host);
        }
    }
    Ok(hosts)
}

/// Text and then ids in brackets, as ranges of first id, count and width.
struct Bracket<'a> {
    prefix: &'a str,
    ranges: Vec<(u64, usize, usize)>,
    /// How many ids there are up to the end of each range.
    ends: Vec<usize>,
}

impl Bracket<'_> {
    fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    fn name(&self, index: usize) -> String {
        let range = self.ends.partition_point(|end| *end <= index);
        let (first, count, width) = self.ranges[range];
        let id = (first + (index + count - self.ends[range]) as u64).to_string();
        [self.prefix, &"0".repeat(width.saturating_sub(id.len())), &id].concat()
    }
}

fn groups(mut item: &str) -> Result<(Vec<Bracket<'_>>, &str), String> {
    let mut groups = Vec::new();
    while let Some((prefix, rest)) =
        item.split_once('[').filter(|(prefix, _)| !prefix.contains(']'))
    {
        let (inside, rest) = rest.split_once(']').ok_or("a `[` is not closed")?;
        let mut group = Bracket { prefix, ranges: Vec::new(), ends: Vec::new() };
        for range in inside.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let span = number(high)?.checked_sub(number(low)?).filter(|span| *span < MAX_IN_RANGE);
            let count = span
                .ok_or_else(|| format!("`{range:.50}` descends or has over {MAX_IN_RANGE} ids"))?
                as usize
                + 1;
            group.ranges.push((number(low)?, count, low.len()));
            group.ends.push(group.len() + count);
        }
        groups.push(group);
        item = rest;
    }
    if item.contains(']') { Err("a `]` closes nothing".into()) } else { Ok((groups, item)) }
}

/// Expands a list of counts, such as `2(x3),1`.
pub(crate) fn counts(list: &str) -> Result<Vec<u32>, String> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (count, repeats) =
            item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let count =
            u16::try_from(number(count)?).map_err(|_| format!("{count} is too large a count"))?;
        match number(repeats)? {
            0 => return Err(format!("`{item:.50}` repeats nothing")),
            repeats if repeats > (MAX_ITEMS - counts.len()) as u64 => return too_many(),
            repeats => counts.extend(std::iter::repeat_n(u32::from(count), repeats as usize)),
        }
    }
    Ok(counts)
}

/// Expands one of Flux's ascending sets of ids, such as `0-3,8`.
pub(crate) fn ids(set: &str) -> Result<Vec<u32>, String> {
    let set = set.strip_prefix('[').and_then(|set| set.strip_suffix(']')).unwrap_or(set);
    let id = |text: &str| match number(text)? {
        id if id <= i32::MAX as u64 && (text == "0" || !text.starts_with('0')) => Ok(id as u32),
        _ => Err(format!("`{text:.20}` is not an id")),
    };
    let mut ids: Vec<u32> = Vec::new();
    for range in set.split(',').filter(|_| !set.is_empty()) {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let low = id(low)?;
        let high = id(high)?;
        if (range.contains('-') && low >= high) || ids.last().is_some_and(|last| *last >= low) {
            return Err(format!("`{range}` is not in ascending order"));
        }
        if (high - low) as usize >= MAX_ITEMS - ids.len() {
            return too_many();
        }
        ids.extend(low..=high);
    }
    Ok(ids)
}
