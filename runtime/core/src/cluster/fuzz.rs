//! The properties of the readers of a scheduler's lists.

use arbitrary::{Result, Unstructured};

use super::allocation::{flux, lists, pbs};
use super::slurm_job::holdings_by_host;
use crate::gpu;
use crate::testing::{damage, some};

/// A scheduler's lists expand to what they were made from, and no text makes their readers panic.
pub(crate) fn host_lists(u: &mut Unstructured) -> Result<()> {
    let runs = some(u, 3, |u| Ok((u.int_in_range(1..=90u32)?, u.int_in_range(1..=12u32)?)))?;
    let mut ids = vec![0];
    let mut ranges = vec!["0".to_owned()];
    let mut padded = vec!["0".to_owned()];
    let width = u.int_in_range(1..=4)?;
    let mut names = vec!["n0-ib".to_owned()];
    for (gap, count) in &runs {
        let first = ids[ids.len() - 1] + gap;
        let last = first + count - 1;
        ids.extend(first..=last);
        names.extend((first..=last).map(|id| format!("n{id:0width$}-ib")));
        ranges.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
        padded.push(format!("{first:0width$}-{last:0width$}"));
    }
    let id_set = ranges.join(",");
    let hosts = format!("n[{}]-ib", padded.join(","));
    assert_eq!(lists::ids(&id_set).unwrap(), ids);
    assert_eq!(lists::hosts(&hosts).unwrap(), names);
    let counts: String =
        runs.iter().map(|(count, repeats)| format!(",{count}(x{repeats})")).collect();
    let repeated = runs.iter().flat_map(|(count, repeats)| vec![*count; *repeats as usize]);
    assert!(
        lists::counts(&format!("1{counts}"))
            .unwrap()
            .into_iter()
            .eq([1].into_iter().chain(repeated))
    );

    let entry = format!(r#"{{"rank":"{id_set}","children":{{"core":"0-3","gpu":"1"}}}}"#);
    let resources =
        format!(r#"{{"version":1,"execution":{{"R_lite":[{entry}],"nodelist":["{hosts}"]}}}}"#);
    assert!(flux::nodes(&resources).unwrap().values().map(|node| &node.host).eq(&names));
    let job = format!("JobId=7 \n  Nodes={hosts} GRES=gpu:a100:2(IDX:0,2)");
    let holdings = holdings_by_host(&job, "7").unwrap();
    assert!(holdings.len() == names.len() && names.iter().all(|name| holdings[name].gpus == 2));
    let node_file = format!("{}\n", names.join("\r\n")).repeat(2);
    let nodes = pbs::parse(&node_file, 1).unwrap();
    assert!(
        nodes
            .iter()
            .map(|node| (&node.host, node.cpus))
            .eq(names.iter().zip([2].repeat(names.len())))
    );

    let sound = [id_set, hosts, format!("1{counts}"), resources, job, node_file];
    let damaged = damage(u.choose(&sound)?.as_bytes(), u)?;
    let text = String::from_utf8_lossy(&damaged);
    assert!(lists::ids(&text).unwrap_or_default().is_sorted_by(|a, b| a < b));
    assert!(lists::hosts(&text).unwrap_or_default().iter().all(|host| !host.contains(['[', ']'])));
    let nodes = pbs::parse(&text, 4).unwrap_or_default();
    assert!(nodes.iter().all(|node| node.cpus > 0 && !node.host.contains([',', ':', ' '])));
    let cards = gpu::amd::select(Some(&text), Some(&text));
    assert!(cards.iter().enumerate().all(|(at, card)| !cards[..at].contains(card)));
    let _ = (lists::counts(&text), flux::nodes(&text), holdings_by_host(&text, "7"));
    gpu::ids_in(&text);
    Ok(())
}

#[test]
fn host_lists_on_seeded_inputs() {
    crate::testing::check_seeded(host_lists, 2000);
}
