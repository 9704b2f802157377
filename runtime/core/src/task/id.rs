//! The numbers of tasks and worlds, and a map keyed by task.

use rustc_hash::FxHashMap;

/// A submitted call's number. They count up in the order of submission.
pub(crate) type TaskId = u64;

/// The number of one launch of some of a pool's ranks. No two launches have the same.
pub(crate) type WorldId = u32;

/// How many MPI tags tell tasks apart. It is a quarter of those that MPI promises, as each task has
/// a second one. Tasks whose traffic can overlap on a rank have ids less than this apart.
pub const TASK_TAGS: u64 = 1 << 13;

const PAGE: TaskId = 32;

/// A map by task id. Ids come in order and mostly leave in order, so neighbours share a page, and a
/// million tasks cost no more each than a hundred. In a hash map each would be a cache miss.
pub(crate) struct TaskMap<T>(FxHashMap<TaskId, Box<Page<T>>>);

struct Page<T> {
    used: usize,
    values: [Option<T>; PAGE as usize],
}

impl<T> Default for TaskMap<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> TaskMap<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds no more than two.
    pub(crate) fn has_few(&self) -> bool {
        self.0.len() <= 2 && self.0.values().map(|page| page.used).sum::<usize>() <= 2
    }

    pub(crate) fn get(&self, id: TaskId) -> Option<&T> {
        self.0.get(&(id / PAGE))?.values[(id % PAGE) as usize].as_ref()
    }

    pub(crate) fn get_mut(&mut self, id: TaskId) -> Option<&mut T> {
        self.0.get_mut(&(id / PAGE))?.values[(id % PAGE) as usize].as_mut()
    }

    pub(crate) fn insert(&mut self, id: TaskId, value: T) -> &mut T {
        let empty = || Box::new(Page { used: 0, values: [const { None }; _] });
        let page = self.0.entry(id / PAGE).or_insert_with(empty);
        let place = &mut page.values[(id % PAGE) as usize];
        page.used += usize::from(place.is_none());
        place.insert(value)
    }

    pub(crate) fn remove(&mut self, id: TaskId) -> Option<T> {
        let page = self.0.get_mut(&(id / PAGE))?;
        let value = page.values[(id % PAGE) as usize].take()?;
        page.used -= 1;
        if page.used == 0 {
            self.0.remove(&(id / PAGE));
        }
        Some(value)
    }

    /// Its entries, in no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (TaskId, &T)> {
        let places = self.0.iter().flat_map(|(page, held)| (page * PAGE..).zip(&held.values));
        places.filter_map(|(id, value)| Some((id, value.as_ref()?)))
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_values().flat_map(|page| page.values).flatten()
    }
}
