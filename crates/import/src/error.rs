//! Why a file cannot be imported, and the limits that it may exceed.

/// A CloudFormation template holds at most 1 MB, which is twice that in UTF-16.
pub(crate) const LARGEST_MIB: usize = 2;
/// serde_json's own limit, which cannot be set.
pub(crate) const DEEPEST: usize = 127;
pub(crate) const MOST_VALUES: usize = 300_000;
pub(crate) const MOST_TEXT_MIB: usize = 16;
pub(crate) const MOST_WORK_MIB: usize = 64;
pub(crate) const MOST_FILE_MARKS: usize = 25_000;
pub(crate) const MOST_MODULE_MARKS: usize = 150_000;
/// A stack holds at most 500 resources.
pub(crate) const MOST_GROUPS: usize = 1_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error("{0}: {1}")]
    InFile(String, Box<Error>),
    #[error("it is larger than {LARGEST_MIB} MiB. Import only the part that describes the group")]
    TooLarge,
    #[error(
        "it has more than {MOST_FILE_MARKS} operators, brackets and separators, or takes its module past \
         {MOST_MODULE_MARKS}. Import only the part that describes the group"
    )]
    TooManyMarks,
    #[error("it is nested more than {DEEPEST} levels deep")]
    TooDeep,
    #[error("it holds more than {MOST_VALUES} keys and values, counting what each alias repeats")]
    TooManyValues,
    #[error("it holds more than {MOST_TEXT_MIB} MiB of text, counting what each alias repeats")]
    TooMuchText,
    #[error("its references and functions expand to more than {MOST_WORK_MIB} MiB")]
    TooMuchWork,
    #[error("it describes more than {MOST_GROUPS} groups")]
    TooManyGroups,
    #[error("it is not valid JSON: {0}")]
    Json(String),
    #[error("it is not valid YAML: {0}")]
    Yaml(String),
    #[error("it is not valid HCL: {0}")]
    Hcl(String),
    #[error(
        "it holds no rolling settings. Give a CloudFormation or Heat template with a group, Terraform files \
         with an aws_autoscaling_group, an Ansible file with an ec2_asg or autoscaling_group task, or the \
         preferences of an instance refresh. Nested stacks, child modules, roles and included files are not \
         followed: import each by itself"
    )]
    NoGroup,
}
