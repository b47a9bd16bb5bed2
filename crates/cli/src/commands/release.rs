//! Showing what `changeover release` would stop, and asking.

use anyhow::ensure;
use changeover_core::InstanceId;
use changeover_core::drain::release::{ReleaseCost, ShortService};
use changeover_engine::Engine;
use changeover_engine::drain::by_hand;

use crate::screen::{Page, ask, can_ask};

/// Without a terminal nobody is asked, so that a runbook's script still works.
pub async fn confirm(engine: &Engine, instance: &InstanceId, yes: bool) -> anyhow::Result<()> {
    let mut page = Page::for_stdout();
    match by_hand::release_cost(engine, instance).await {
        Ok(cost) if cost.tasks.is_empty() => return Ok(()),
        Ok(cost) => show(&cost, instance, &mut page),
        Err(error @ changeover_engine::Error::Refused(_)) => return Err(error.into()),
        Err(error) => page.text(&format!("What this would stop on {instance} could not be read. {error}")),
    }
    page.print()?;
    ensure!(yes || !can_ask() || ask(&format!("Release {instance}?"))?, "nothing was stopped");
    Ok(())
}

fn show(cost: &ReleaseCost, instance: &InstanceId, page: &mut Page) {
    page.text(&format!("This stops, on {instance}:"));
    cost.tasks.iter().for_each(|task| page.hang("- ", &task.to_string()));
    for ShortService { name, healthy, desired } in &cost.short {
        page.text(&format!("Service {name} would be left with {healthy} of {desired} healthy tasks."));
    }
    if cost.short.is_empty() {
        page.text("No service would fall short.");
    }
}
