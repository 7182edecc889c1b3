//! Brings a job's tasks to its server, or only shows them.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::common::{exit_status, usage};
use crate::actors::client::{Feeder, ServerHandle};
use crate::files::needs::{Files, Kind, Needs};
use crate::files::pieces::ServerDepot;
use crate::files::upload::Uploader;
use crate::files::view::View;
use crate::messages::mapreduce::{JobId, JobSpec, Scope, TaskId};
use crate::sources::{Page, SourceError, Tasks};
use crate::store::resume::Adopter;
use crate::work::command::{MapLine, quoted};

/// Waits for a job's first tasks. Nothing, with a warning, if it has none.
pub fn first_page(tasks: &mut Tasks) -> Result<Option<Page>> {
    if tasks.needs_depot() {
        return Ok(Some(Page::default()));
    }
    let page = tasks.next_page().map_err(usage)?;
    if page.inputs.is_empty() {
        tracing::warn!("the list is empty, so there is nothing to do");
    }
    Ok(Some(page).filter(|page| !page.inputs.is_empty()))
}

/// Submits a job, and leaves a thread to bring the rest of its tasks.
pub fn submit(
    server: &ServerHandle,
    job: JobId,
    spec: JobSpec,
    first: Page,
    mut tasks: Tasks,
    mut adopter: Option<Adopter>,
) -> Result<()> {
    let (shared, is_paced) = (Arc::new(spec.clone()), spec.is_paced);
    let (feeder, uploader) = (server.feeder(), Uploader::new(shared.clone(), server.files(job)));
    tasks.set_depot(ServerDepot::new(shared, server.files(job)));
    let page = if uploader.is_some() {
        server.submit(job, spec, Vec::new(), false);
        Some(first)
    } else {
        adopt(&mut adopter, &first)?;
        server.submit(job, spec, first.inputs, first.is_last);
        if first.is_last {
            return Ok(());
        }
        None
    };
    let mut bringer = Bringer { feeder, tasks, is_paced };
    std::thread::Builder::new().name("source".into()).spawn(move || {
        let brought = match uploader.zip(page) {
            Some((uploader, page)) => bringer.upload(page, uploader),
            None => bringer.feed(adopter),
        };
        if let Err(error) = brought {
            bringer.feeder.fail(error.to_string());
        }
    })?;
    Ok(())
}

struct Bringer {
    feeder: Feeder,
    tasks: Tasks,
    is_paced: bool,
}

impl Bringer {
    fn next_page(&mut self) -> Result<Page, SourceError> {
        if self.is_paced && !self.feeder.await_demand(self.tasks.count()) {
            return Err(io::Error::from(io::ErrorKind::Interrupted).into());
        }
        self.tasks.next_page()
    }

    fn feed(&mut self, mut adopter: Option<Adopter>) -> Result<(), SourceError> {
        loop {
            let page = self.next_page()?;
            adopt(&mut adopter, &page)?;
            self.feeder.add(page.inputs, page.is_last);
            if page.is_last {
                return Ok(());
            }
        }
    }

    /// The server hears of each task once it has that task's files.
    fn upload(&mut self, mut page: Page, mut uploader: Uploader) -> Result<(), SourceError> {
        uploader.begin()?;
        let mut numbers = (0..).map(TaskId);
        loop {
            let (numbered, mut fed) =
                (Vec::from_iter(page.inputs.iter().zip(&mut numbers).map(|(it, task)| (task, it))), 0);
            uploader.upload(&numbered, &mut |stored| {
                self.feeder.add(page.inputs[std::mem::replace(&mut fed, stored)..stored].into(), false);
            })?;
            if page.is_last {
                return Ok(uploader.finish().map(|()| self.feeder.add(Vec::new(), true))?);
            }
            page = self.next_page()?;
        }
    }
}

fn adopt(adopter: &mut Option<Adopter>, page: &Page) -> io::Result<()> {
    if let Some(adopter) = adopter {
        adopter.look_at(&page.inputs)?;
    }
    if let Some(adopter) = adopter.take_if(|_| page.is_last) {
        adopter.finish();
    }
    Ok(())
}

/// `--dry-run`. If the job has hosts or `--send`, comments say what a node without its directory would be sent.
pub fn show(line: &MapLine, spec: JobSpec, has_hosts: bool, mut page: Page, mut tasks: Tasks) -> Result<ExitCode> {
    let (mut to, mut numbers, mut is_sound) = (BufWriter::new(io::stdout().lock()), (0..).map(TaskId), true);
    let (needs, mut sent) = (Needs::new(spec.clone().into(), View::of_submitter(&spec)), Files::new());
    needs.add_sent(&mut sent).map_err(usage)?;
    let lists_files = has_hosts || !sent.is_empty();
    list_files(&mut to, "every task is sent", sent)?;
    list_files(
        &mut to,
        "the reduce is sent",
        if lists_files { needs.of_task(TaskId(0), None, Scope::Everything) } else { Files::new() },
    )?;
    loop {
        for (input, task) in page.inputs.iter().zip(&mut numbers) {
            match line.shown(&line.call(&input.arguments, task.number()), input.piece.as_deref()) {
                Ok(command) => {
                    writeln!(to, "{command}")?;
                    if lists_files {
                        list_files(&mut to, "is sent", needs.of_task(task, Some(input), Scope::Everything))?;
                    }
                }
                Err(why) => {
                    to.flush()?;
                    tracing::error!("{} would fail: {why}", spec.name_of(task, input));
                    is_sound = false;
                }
            }
        }
        to.flush()?;
        if page.is_last {
            return Ok(exit_status(is_sound));
        }
        page = tasks.next_page().map_err(usage)?;
    }
}

fn list_files(to: &mut dyn Write, what: &str, files: Files) -> io::Result<()> {
    let names = files.into_iter().filter(|(_, (kind, _))| *kind != Kind::Folder).map(|(path, _)| quoted(&path.into()));
    match Vec::from_iter(names).join(" ") {
        names if names.is_empty() => Ok(()),
        names => writeln!(to, "# {what}: {names}"),
    }
}
