//! The names that users give to ways of storing a model. The engine's `Recipe` makes a plan of
//! each.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! precisions {
    ($($precision:ident = $name:literal, $bits:literal bits;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Precision {
            $(#[serde(rename = $name)] $precision),*
        }

        impl Precision {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$precision),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// Of a weight in the layers, without its share of a scale.
            pub fn bits(self) -> u32 {
                [$($bits),*][self as usize]
            }
        }
    };
}

// Every parser, menu and message goes by this table. `precisions.json` lists its names for the
// scripts and their types.
precisions! {
    F32 = "f32", 32 bits;
    Int8 = "int8", 8 bits;
    Int4 = "int4", 4 bits;
    Mxfp4 = "mxfp4", 4 bits;
    F16 = "f16", 16 bits;
    Bf16 = "bf16", 16 bits;
    Int5 = "int5", 5 bits;
    Int6 = "int6", 6 bits;
}

impl Precision {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|precision| precision.name() == name)
    }

    pub fn is_quantized(self) -> bool {
        self.bits() < 16
    }

    /// All names, for a message.
    pub fn choices() -> String {
        let [others @ .., last] = Self::ALL.map(Self::name);
        format!("{} or {last}", others.join(", "))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scripts_have_the_same_names() {
        let listed: Vec<Precision> = serde_json::from_str(include_str!("precisions.json")).unwrap();
        assert_eq!(listed, Precision::ALL);
    }
}
