//! One supervised program and the files that it hands back.

mod spec;

pub use spec::{ARTIFACTS_VARIABLE, BriefAs, Label, LegSpec, RESERVED_PREFIX};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    pub spec: LegSpec,
}

pub async fn keep(_io: &crate::effect::Io, _assignment: &Assignment) -> crate::Result<()> {
    Ok(())
}
