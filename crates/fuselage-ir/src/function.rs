//! The operator table: one row for each cellwise function.

/// How a function is written in a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `name(a, b)`.
    Call,
    /// `a name b`.
    Infix,
    /// `name a`.
    Prefix,
}

/// A row of the operator table.
#[derive(Debug)]
pub struct FuncInfo {
    /// The unique name used in graph JSON.
    pub name: &'static str,
    /// The spelling in a script.
    pub spelling: &'static str,
    /// How the spelling is placed among the arguments.
    pub notation: Notation,
    /// The number of arguments.
    pub arity: usize,
    /// The function as a C++ expression over `$0`, `$1` and `$2`, which stand for plain operands of type `real`.
    pub c: &'static str,
    /// The rough number of machine instructions for one cell.
    pub cost: u32,
    /// The function in f64, as used for sizes such as `rows = 2 * n`.
    pub eval: fn(&[f64]) -> f64,
}

macro_rules! functions {
    ($($variant:ident $name:literal $notation:ident $spelling:literal $cost:literal $c:literal
       |$($arg:ident),+| $eval:expr;)+) => {
        /// A cellwise function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Func {
            $(#[doc = concat!("`", $spelling, "` of `", stringify!($($arg),+), "`.")] $variant,)+
        }

        impl Func {
            /// Every function, in the order of the table.
            pub const ALL: &[Func] = &[$(Func::$variant,)+];
        }

        static TABLE: &[FuncInfo] = &[$(FuncInfo {
            name: $name,
            spelling: $spelling,
            notation: Notation::$notation,
            arity: [$(stringify!($arg)),+].len(),
            c: $c,
            cost: $cost,
            eval: |args| match *args {
                [$($arg),+] => $eval,
                _ => f64::NAN,
            },
        },)+];
    };
}

functions! {
    Add      "add"       Infix  "+"       1  "$0 + $1"                  |a, b| a + b;
    Sub      "sub"       Infix  "-"       1  "$0 - $1"                  |a, b| a - b;
    Mul      "mul"       Infix  "*"       1  "$0 * $1"                  |a, b| a * b;
    Div      "div"       Infix  "/"       10 "$0 / $1"                  |a, b| a / b;
    Pow      "pow"       Infix  "^"       90 "pow($0, $1)"              |a, b| a.powf(b);
    Mod      "mod"       Infix  "%%"      90 "fl::floor_mod($0, $1)"    |a, b| floor_mod(a, b);
    IntDiv   "int_div"   Infix  "%/%"     30 "fl::floor_div($0, $1)"    |a, b| floor_div(a, b);
    Neg      "neg"       Prefix "-"       1  "-$0"                      |a| -a;
    Lt       "lt"        Infix  "<"       2  "real($0 < $1)"            |a, b| f64::from(a < b);
    Le       "le"        Infix  "<="      2  "real($0 <= $1)"           |a, b| f64::from(a <= b);
    Gt       "gt"        Infix  ">"       2  "real($0 > $1)"            |a, b| f64::from(a > b);
    Ge       "ge"        Infix  ">="      2  "real($0 >= $1)"           |a, b| f64::from(a >= b);
    Eq       "eq"        Infix  "=="      2  "real($0 == $1)"           |a, b| f64::from(a == b);
    Ne       "ne"        Infix  "!="      2  "real($0 != $1)"           |a, b| f64::from(a != b);
    And      "and"       Infix  "&"       3  "real($0 != 0 && $1 != 0)" |a, b| f64::from(a != 0.0 && b != 0.0);
    Or       "or"        Infix  "|"       3  "real($0 != 0 || $1 != 0)" |a, b| f64::from(a != 0.0 || b != 0.0);
    Not      "not"       Prefix "!"       2  "real($0 == 0)"            |a| f64::from(a == 0.0);
    Xor      "xor"       Call   "xor"     3  "real(($0 != 0) != ($1 != 0))" |a, b| f64::from((a != 0.0) != (b != 0.0));
    IfElse   "ifelse"    Call   "ifelse"  2  "$0 != 0 ? $1 : $2"        |test, yes, no| if test != 0.0 { yes } else { no };
    IsNan    "is_nan"    Call   "is.nan"  2  "real($0 != $0)"           |a| f64::from(a.is_nan());
    IsFinite "is_finite" Call   "is.finite" 2 "real($0 - $0 == 0)"      |a| f64::from(a.is_finite());
    Abs      "abs"       Call   "abs"     1  "fabs($0)"                 |a| a.abs();
    Sign     "sign"      Call   "sign"    4  "fl::sign($0)"             |a| if a == 0.0 { a } else { a.signum() };
    Sqrt     "sqrt"      Call   "sqrt"    10 "sqrt($0)"                 |a| a.sqrt();
    Exp      "exp"       Call   "exp"     20 "exp($0)"                  |a| a.exp();
    Expm1    "expm1"     Call   "expm1"   30 "expm1($0)"                |a| a.exp_m1();
    Log      "log"       Call   "log"     30 "log($0)"                  |a| a.ln();
    Log1p    "log1p"     Call   "log1p"   40 "log1p($0)"                |a| a.ln_1p();
    Log2     "log2"      Call   "log2"    30 "log2($0)"                 |a| a.log2();
    Log10    "log10"     Call   "log10"   30 "log10($0)"                |a| a.log10();
    Erf      "erf"       Call   "erf"     50 "erf($0)"                  |a| libm::erf(a);
    Lgamma   "lgamma"    Call   "lgamma"  200 "lgamma($0)"              |a| libm::lgamma(a);
    Sin      "sin"       Call   "sin"     90 "sin($0)"                  |a| a.sin();
    Cos      "cos"       Call   "cos"     90 "cos($0)"                  |a| a.cos();
    Tan      "tan"       Call   "tan"     90 "tan($0)"                  |a| a.tan();
    Asin     "asin"      Call   "asin"    40 "asin($0)"                 |a| a.asin();
    Acos     "acos"      Call   "acos"    40 "acos($0)"                 |a| a.acos();
    Atan     "atan"      Call   "atan"    40 "atan($0)"                 |a| a.atan();
    Atan2    "atan2"     Call   "atan2"   70 "atan2($0, $1)"            |y, x| y.atan2(x);
    Sinh     "sinh"      Call   "sinh"    40 "sinh($0)"                 |a| a.sinh();
    Cosh     "cosh"      Call   "cosh"    30 "cosh($0)"                 |a| a.cosh();
    Tanh     "tanh"      Call   "tanh"    30 "tanh($0)"                 |a| a.tanh();
    Sigmoid  "sigmoid"   Call   "sigmoid" 30 "fl::sigmoid($0)"          |a| 1.0 / (1.0 + (-a).exp());
    Softplus "softplus"  Call   "softplus" 60 "fmax($0, real(0)) + log1p(exp(-fabs($0)))"
        |a| a.max(0.0) + (-a.abs()).exp().ln_1p();
    Floor    "floor"     Call   "floor"   2  "floor($0)"                |a| a.floor();
    Ceil     "ceil"      Call   "ceil"    2  "ceil($0)"                 |a| a.ceil();
    Trunc    "trunc"     Call   "trunc"   2  "trunc($0)"                |a| a.trunc();
    Round    "round"     Call   "round"   2  "rint($0)"                 |a| a.round_ties_even();
    BitAnd   "bit_and"   Call   "bitwAnd" 12 "fl::bit_and($0, $1)"      |a, b| bit_and(a, b);
    LogBase  "log_base"  Call   "log"     70 "log($0) / log($1)"        |a, base| a.ln() / base.ln();
    Min      "min"       Call   "min"     2  "fl::least($0, $1)"        |a, b| if a < b || a.is_nan() { a } else { b };
    Max      "max"       Call   "max"     2  "fl::greatest($0, $1)"     |a, b| if a > b || a.is_nan() { a } else { b };
    Chain    "chain"     Call   "chain"   3  "($0 == 0) | ($1 == 0) ? real(0) : $0 * $1"
        |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
    Replace  "replace"   Call   "replace" 4  "fl::replace($0, $1, $2)"
        |target, pattern, replacement| {
            if target == pattern || (target.is_nan() && pattern.is_nan()) { replacement } else { target }
        };
}

impl Func {
    /// This function's row of the table.
    pub fn info(self) -> &'static FuncInfo {
        &TABLE[self as usize]
    }
}

/// The remainder that has the divisor's sign, also when it is zero.
fn floor_mod(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest == 0.0 {
        0f64.copysign(b)
    } else if (rest < 0.0) != (b < 0.0) {
        rest + b
    } else {
        rest
    }
}

/// The floor of the exact quotient. The rounded quotient can only mislead by landing on a whole number from
/// below, and then the remainder has the wrong sign.
fn floor_div(a: f64, b: f64) -> f64 {
    let quotient = (a / b).floor();
    let rest = if quotient == 0.0 { a } else { (-quotient).mul_add(b, a) };
    let too_high = rest != 0.0 && !rest.is_nan() && (rest < 0.0) != (b < 0.0);
    if too_high { quotient - 1.0 } else { quotient }
}

/// The bits common to both operands as 64-bit integers; NaN where one is not such an integer after truncation.
fn bit_and(a: f64, b: f64) -> f64 {
    let limit = -(i64::MIN as f64);
    if a.abs() < limit && b.abs() < limit { (a as i64 & b as i64) as f64 } else { f64::NAN }
}
