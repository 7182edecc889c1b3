//! Turns an assignment into a report.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::copies::{self, Copies, Workplace};
use super::streams::{ChunkReader, ChunkWriter, Uplink};
use crate::files::origin;
use crate::messages::mapreduce::{
    Assignment, Input, JobSpec, Lack, Outcome, Payload, Report, Scope, Sight, Stream, TaskId,
};
use crate::work::command::{Ran, Seat, Stdin, Task};
use crate::work::keyed::Runs;
use crate::work::path::{BytePath, path_of};
use crate::work::piece::{Kept, PieceReader};
use crate::work::process::Outputs;
use crate::work::process::limits::patiently;
use crate::work::sentiment::RecordLine;
use crate::work::{Cancel, Content, Fault, Finder, Fingerprint, InputFile, Runner, Surroundings, TaskError, lock};

/// A job as one node runs it.
pub struct PreparedJob {
    pub spec: Arc<JobSpec>,
    /// Made by the first thread that needs it. A failure is not kept, since its cause may be mended.
    runner: Mutex<Option<Arc<Runner>>>,
    sight: OnceLock<Sight>,
    /// Swept, and ready for another assignment.
    pub(super) idle: Mutex<Vec<Workplace>>,
}

/// What a pool thread brings to an assignment.
pub struct Means<'a> {
    pub seat: &'a Seat,
    pub uplink: &'a dyn Uplink,
    pub surroundings: &'a Surroundings<'a>,
    /// The least that a task takes. It is zero but in an experiment.
    pub task_time: Duration,
}

/// One task, and where it runs.
struct Placed<'a> {
    task: TaskId,
    payload: &'a Payload,
    /// With the paths by which this node finds its files.
    arguments: &'a BytePath,
    runner: &'a Runner,
}

fn input_of(payload: &Payload) -> Option<&Input> {
    if let Payload::Input(input) = payload { Some(input) } else { None }
}

impl PreparedJob {
    pub fn new(spec: Arc<JobSpec>) -> Self {
        Self { spec, runner: Mutex::default(), sight: OnceLock::new(), idle: Mutex::default() }
    }

    fn sight(&self) -> Sight {
        *self.sight.get_or_init(|| origin::sight(self.spec.origin.as_ref(), self.spec.directory.as_path()))
    }

    /// Nothing if we are sure that we see all the assignment's files.
    pub fn lack(&self, assignment: &Assignment) -> Option<Lack> {
        let (spec, directory) = (&self.spec, self.spec.directory.as_path());
        match self.sight() {
            Sight::Everything => None,
            Sight::Nothing if spec.work.runs_commands() => Some(Lack::of_all(assignment.task_ids(), Scope::Everything)),
            sight => {
                let differs = |(task, payload): &(TaskId, Payload)| {
                    let input = input_of(payload).filter(|input| input.piece.is_none())?;
                    let ours = Fingerprint::of_files(spec.files_of(input).map(|file| directory.join(path_of(file))));
                    (ours != input.fingerprint).then_some((*task, ours))
                };
                let tasks = Vec::from_iter(assignment.tasks.iter().filter_map(differs));
                let sees_none =
                    tasks.iter().filter(|(_, ours)| *ours == Fingerprint::default()).count() == assignment.tasks.len();
                let is_lasting = sight == Sight::Nothing && sees_none;
                (!tasks.is_empty()).then_some(Lack { scope: Scope::Inputs, tasks, is_lasting })
            }
        }
    }

    pub fn run(&self, assignment: &Assignment, mut copies: Option<Copies>, means: &Means) -> Report {
        let (began, mut report) = (Instant::now(), Report::default());
        let mut streams = [Stream::Output, Stream::Errors, Stream::Files].map(|it| ChunkWriter::new(means.uplink, it));
        let (mut runner, mut finder) = (None, Finder::new(self.spec.directory.as_path()));
        for &(task, ref payload) in &assignment.tasks {
            for stream in &mut streams {
                stream.task = task;
            }
            let before = report.took;
            let Ran { error, command } = Ran::from(match copies.as_mut().filter(|it| it.tasks.contains_key(&task)) {
                Some(copies) => self.run_on_copies(task, payload, copies, &mut streams, means),
                None => self.run_in_place(task, payload, &mut runner, &mut finder, &mut streams, means),
            });
            if !means.task_time.is_zero() {
                means.surroundings.cancel.wait_until(began + before + means.task_time);
            }
            report.took = began.elapsed();
            let [output, errors, _] = &mut streams;
            let tails = [&mut output.tail, &mut errors.tail].map(|tail| {
                let length = tail.len() as u32;
                report.tails.append(tail);
                length
            });
            let seconds = (report.took - before).as_secs_f32();
            report.outcomes.push(Outcome { task, error, tails, seconds, command });
        }
        if let Some(mut workplace) = copies.and_then(|copies| copies.workplace)
            && workplace.sandbox.sweep().is_ok()
        {
            lock(&self.idle).push(workplace);
        }
        report
    }

    fn runner(&self) -> Result<Arc<Runner>, TaskError> {
        let mut kept = lock(&self.runner);
        let runner = match kept.take() {
            Some(runner) => runner,
            None => Runner::new(&self.spec.work, self.spec.directory.as_path().into())?.into(),
        };
        Ok(kept.insert(runner).clone())
    }

    fn run_in_place(
        &self,
        task: TaskId,
        payload: &Payload,
        runner: &mut Option<Arc<Runner>>,
        finder: &mut Finder,
        streams: &mut [ChunkWriter; 3],
        means: &Means,
    ) -> Result<Ran, TaskError> {
        let (runner, nothing) =
            (if let Some(runner) = runner { runner } else { runner.insert(self.runner()?) }, BytePath::default());
        let arguments = input_of(payload).map_or(&nothing, |input| self.spec.real_path(&input.arguments));
        self.execute(&Placed { task, payload, arguments, runner }, finder, streams, means)
    }

    fn run_on_copies(
        &self,
        task: TaskId,
        payload: &Payload,
        Copies { workplace, scope, tasks }: &mut Copies,
        streams: &mut [ChunkWriter; 3],
        means: &Means,
    ) -> Result<Ran, TaskError> {
        let (fingerprint, scope) = (tasks[&task].clone()?, *scope);
        let workplace = workplace.as_mut().ok_or_else(|| TaskError::Unable("it has no sandbox".into()))?;
        let (runner, directory) = match scope {
            Scope::Everything => (workplace.runner(&self.spec)?, workplace.sandbox.directory.clone()),
            Scope::Inputs => (self.runner()?, self.spec.directory.as_path().into()),
        };
        let (sandbox, input) = (&mut workplace.sandbox, input_of(payload));
        let arguments = input.map(|input| copies::arguments(&self.spec, input, sandbox, scope)).unwrap_or_default();
        let placed = Placed { task, payload, arguments: &arguments, runner: &runner };
        let finder = &mut Finder::new(&directory);
        let Runner::Command(commands) = &*runner else { return self.execute(&placed, finder, streams, means) };

        let call = input.map(|_| (&arguments, task.number()));
        if scope == Scope::Everything
            && let Some(file) = commands.outside_file(call, |path| sandbox.has_file(path))
        {
            let file = sandbox.name_of(&file);
            return Err(TaskError::Declined(format!(
                "it does not share the job's directory, and {file} is outside that"
            )));
        }
        let mut ran = Ran::from(self.execute(&placed, finder, streams, means));
        let [_, errors, returned] = streams;
        copies::conclude(sandbox, scope, &mut ran, &errors.tail, returned);
        returned.finish();
        ran.command = ran.command.map(|(usage, _)| (usage, fingerprint));
        Ok(ran)
    }

    fn execute(
        &self,
        placed: &Placed,
        finder: &mut Finder,
        [output, errors, _]: &mut [ChunkWriter; 3],
        means: &Means,
    ) -> Result<Ran, TaskError> {
        let (to, cancel) = (Outputs { output, errors }, means.surroundings.cancel);
        let input = match placed.payload {
            Payload::Input(input) => input,
            Payload::Intermediate(_) => {
                return placed.runner.reduce(&mut ChunkReader::new(means.uplink), means.seat, to, cancel);
            }
            Payload::Runs(lengths) => {
                let runs = Runs::receive(&mut ChunkReader::new(means.uplink), lengths, means.seat.sort_memory, cancel);
                let mut lines = runs.and_then(Runs::merge).map_err(Fault::from)?;
                return placed.runner.reduce(&mut lines, means.seat, to, cancel);
            }
        };
        cancel.check()?;
        match placed.runner {
            Runner::Sentiment(scorer) => {
                let open =
                    || finder.at(placed.arguments.as_bytes(), |folder, path| Content::open(folder, path, input.size));
                let content = patiently(cancel, open).map_err(Fault::from)?;
                let sentiment = scorer.score_file(input.arguments.as_path(), content, means.surroundings)?;
                let line = RecordLine(&input.arguments, Ok(&sentiment)).with_newline();
                Ok(to.output.write_all(line.as_bytes()).map(|()| Ran::default()).map_err(Fault::from)?)
            }
            Runner::Rows(scorer) => {
                let piece = input.piece.as_ref().ok_or_else(|| TaskError::Unable("it is not a piece".into()))?;
                let (name, is_first) = (&input.arguments, placed.task == TaskId(0));
                match self.open_piece(input, cancel)? {
                    Some(in_place) => scorer.score(name, piece, in_place, is_first, to),
                    None => scorer.score(name, piece, ChunkReader::new(means.uplink), is_first, to),
                }?;
                Ok(Ran::default())
            }
            Runner::Command(runner) => {
                let content = match self.open_piece(input, cancel)? {
                    Some(piece) => Stdin::Pipe(Box::new(piece)),
                    None if input.piece.is_some() => Stdin::Pipe(Box::new(ChunkReader::new(means.uplink))),
                    None if self.spec.work.is_of_files() => {
                        let path = finder.directory.join(placed.arguments.as_path());
                        Stdin::File(patiently(cancel, || InputFile::open(&path)).map_err(Fault::from)?)
                    }
                    None => Stdin::Nothing,
                };
                let (number, given) = (placed.task.number(), self.spec.real_path(&input.arguments));
                runner.map(Task { number, given, arguments: placed.arguments, content }, means.seat, to, cancel)
            }
        }
    }

    /// Nothing unless it is a piece of a file that we are sure to see.
    fn open_piece(&self, input: &Input, cancel: &Cancel) -> Result<Option<PieceReader>, Fault> {
        let Some(piece) = input.piece.as_ref().filter(|piece| matches!(piece.kept, Kept::InFile(_))) else {
            return Ok(None);
        };
        let path = self.spec.directory.as_path().join(input.arguments.as_path());
        if self.sight() != Sight::Everything && Fingerprint::of_files([path.clone()].into_iter()) != input.fingerprint {
            return Ok(None);
        }
        Ok(Some(PieceReader::open(patiently(cancel, || InputFile::open(&path))?.file, piece)?))
    }
}
