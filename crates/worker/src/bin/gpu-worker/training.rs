//! Trains a student or a task model on the GPU.

use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Checkpoint, Error, Precision};
use photofinish_gpu::GpuDevice;
use photofinish_protocol::making::{Milestone, Order, Point};
use photofinish_search::{Texts, Writer};
use photofinish_train::{BurnDevice, Finetuning, Lessons, Schedule, Start, Training};
use photofinish_worker::making::{self, Model, announce, doing, folder, task, too_short};
use web_time::Instant;

/// Training goes on for at least this many times as long as the last student's files took to write.
const TRAINING_SHARE: u32 = 4;

pub fn serve(open_device: impl AsyncFn() -> Result<GpuDevice, Error> + 'static) {
    making::serve(async move |model, order| match order {
        Order::Train {
            layers,
            tokens,
            seed,
            text,
        } => {
            train(
                open_device().await?,
                model,
                &layers,
                Schedule { tokens, seed },
                text,
            )
            .await
        }
        Order::Task {
            examples,
            megabytes,
            ..
        } => {
            let device = BurnDevice::from(&open_device().await?);
            finetune(Finetuning::new(
                task::prepare(model, &examples, megabytes).await?,
                device,
            ))
            .await
        }
        _ => Err(Error::OutOfOrder),
    });
}

async fn train(
    device: GpuDevice,
    model: &mut Model,
    layers: &[usize],
    schedule: Schedule,
    text: Option<String>,
) -> Result<(), Error> {
    model.read_template().await?;
    let checkpoint = Checkpoint::read(&model.description, &mut model.files, layers.len()).await?;
    doing("Putting the teacher and the student on the GPU", 0, 1);
    let lessons = match text {
        Some(text) => {
            Lessons::given(Texts::windows(&text, &model.description)?).ok_or_else(too_short)?
        }
        None => Lessons::written(Writer(model.load_once(&device, Precision::Int8).await?)).await?,
    };
    let teacher = model
        .load_once(&BurnDevice::from(&device), Precision::F32)
        .await?
        .backend;
    let whole = model.load_once(&PlainDevice, Precision::F32).await?.backend;
    let mut training = Training::new(
        teacher,
        Start::student(&model.description, whole, layers),
        lessons,
        schedule,
    );

    let mut best = None;
    let mut due = Instant::now();
    while let Some(point) = training
        .advance(|tokens| doing("Training", tokens.min(schedule.tokens), schedule.tokens))
        .await?
    {
        announce(&Milestone::Tested(point), &[]);
        if point.tokens == 0 {
            doing("Training", 0, schedule.tokens);
        }
        if point.tokens > 0 && Point::best(&training.progress.curve) == Some(point) {
            best = Some((point, training.student.weights().await?));
        }
        if let Some((point, weights)) =
            best.take_if(|_| Instant::now() >= due || point.tokens >= schedule.tokens)
        {
            let began = Instant::now();
            announce(
                &Milestone::Student(point),
                &folder(&checkpoint, &training.student.start.spec, &weights)?,
            );
            due = Instant::now() + began.elapsed() * TRAINING_SHARE;
        }
    }
    Ok(())
}

/// The page already has the file with frozen layers, so it gets only those whose layers have
/// learned.
async fn finetune(mut training: Finetuning) -> Result<(), Error> {
    let bar = task::training_bar();
    while let Some(stretch) = training.advance(&bar).await? {
        if let Some(checkup) = stretch.checkup {
            announce(&Milestone::Checked(checkup), &[]);
        }
        if let Some(file) = stretch
            .file
            .filter(|_| training.progress.have_layers_helped)
        {
            task::hand_over(file)?;
        }
    }
    Ok(())
}
