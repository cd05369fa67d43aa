//! Reading the selection of tests from a manifest that is TOML or JSON.

use serde_json::Value;

use super::Selection;

const DEPENDENCY_KEYS: [&str; 4] = ["deps", "requires", "dependencies", "extra-dependencies"];

pub struct Manifest {
    pub whole: Value,
    pub selection: Selection,
}

impl Manifest {
    pub fn toml(text: &str) -> Option<Self> {
        Some(Self {
            whole: toml::from_str(text).ok()?,
            selection: Selection::default(),
        })
    }

    pub fn json(text: &str) -> Option<Self> {
        let whole = if text.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(text).ok()?
        };
        Some(Self {
            whole,
            selection: Selection::default(),
        })
    }

    pub fn fixed(mut self, pointers: &[&str]) -> Self {
        for pointer in pointers {
            let mut value = self.whole.pointer(pointer).cloned().unwrap_or_default();
            drop_dependencies(&mut value);
            value.sort_all_objects();
            self.selection.fixed.push(value.to_string());
        }
        self
    }

    pub fn members(mut self, pointer: &str) -> Self {
        strings(self.whole.pointer(pointer))
            .for_each(|pattern| self.selection.add_pattern(pointer, pattern));
        self
    }

    pub fn exclusions(mut self, pointer: &str) -> Self {
        self.selection
            .excluded
            .extend(strings(self.whole.pointer(pointer)).map(|path| format!("{pointer} {path}")));
        self
    }

    /// A script may be added, unless its name could make it part of a run of the tests.
    pub fn scripts(mut self, pointer: &str) -> Self {
        let scripts = self.whole.pointer(pointer).and_then(Value::as_object);
        for (name, command) in scripts.into_iter().flatten() {
            let hooked = name
                .strip_prefix("pre")
                .or_else(|| name.strip_prefix("post"));
            let is_hook = hooked
                .is_some_and(|hooked| scripts.is_some_and(|scripts| scripts.contains_key(hooked)));
            if is_hook || name == "test" {
                self.selection.excluded.insert(format!("{name} {command}"));
            }
            self.selection.included.insert(format!("{name} {command}"));
        }
        self
    }
}

pub fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn drop_dependencies(value: &mut Value) {
    if let Some(table) = value.as_object_mut() {
        table.retain(|key, _| !DEPENDENCY_KEYS.contains(&key.as_str()));
        table.values_mut().for_each(drop_dependencies);
    }
}
