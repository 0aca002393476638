//! The routine table: the operations that are never fused into their readers, since each cell of the result may depend on
//! all cells of an operand. Each runs as an operator of its own.

macro_rules! routines {
    ($($(#[$doc:meta])* $variant:ident $name:literal $spelling:literal $arity:literal;)+) => {
        /// An operation with an algorithm of its own. Its result is one dense matrix. Where an algorithm gives several,
        /// they lie side by side, and the function that a script calls takes their columns.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Routine {
            $($(#[$doc])* $variant,)+
        }

        impl Routine {
            /// Every routine, in the order of the table.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// Its name in graph JSON.
            pub(crate) fn stored_name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// Its name in a script.
            pub fn spelling(self) -> &'static str {
                match self { $(Self::$variant => $spelling,)+ }
            }

            /// The number of its operands.
            pub(crate) fn arity(self) -> usize {
                match self { $(Self::$variant => $arity,)+ }
            }
        }
    };
}

// The variant, the name in JSON, the spelling in a script, and the number of operands.
routines! {
    /// The running sums down each column.
    Cumsum  "cumsum"  "cumsum"  1;
    /// The running products.
    Cumprod "cumprod" "cumprod" 1;
    /// The running minima, which are NaN from the first NaN on.
    Cummin  "cummin"  "cummin"  1;
    /// The running maxima, likewise.
    Cummax  "cummax"  "cummax"  1;
}
