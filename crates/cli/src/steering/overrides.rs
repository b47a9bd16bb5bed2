//! A flag for each setting, which wins over the group's tag for one rollout.

use std::collections::BTreeMap;

use changeover_core::policy::SETTINGS;
use changeover_core::rollout::Request;
use clap::{Arg, ArgMatches, Command};

#[derive(Clone, Debug, Default)]
pub struct Overrides(pub BTreeMap<String, String>);

fn flags() -> impl Iterator<Item = &'static changeover_core::policy::Setting> {
    SETTINGS.iter().filter(|setting| setting.is_flag())
}

impl Overrides {
    pub fn request(&self, by: String) -> Request {
        Request { by, overrides: self.0.clone(), ..Request::default() }
    }
}

impl clap::Args for Overrides {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|setting| {
            let flag = Arg::new(setting.name).long(setting.name).value_name(setting.kind.placeholder());
            flag.help(setting.meaning.replace('`', "")).help_heading("Settings")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Overrides {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            flags().filter_map(|it| Some((it.name.to_owned(), matches.get_one::<String>(it.name)?.clone())));
        Ok(Overrides(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
