//! The lanes that `eval` sets side by side, and what each is asked.

use anyhow::{Result, bail};
use photofinish_engine::task::Task as ModelTask;
use photofinish_engine::{Constraints, Precision, Strategy};
use photofinish_protocol::{Message, Partner, Role, default_model};
use photofinish_tasks::{Grader, Price, Setup};

use super::report;
use crate::arguments::Eval;
use crate::hosted::Hosted;
use crate::model;
use crate::session::{self, Session};

pub struct Local {
    pub session: Session,
    pub precision: Precision,
    pub strategy: Strategy,
    /// The strategy as a link has it.
    pub settings: String,
    /// Whether it is of another model than `--model`, and so has that in its name.
    pub shows_model: bool,
}

pub enum Contender {
    Local(Box<Local>),
    Hosted(Hosted, Option<Price>),
}

impl Contender {
    pub fn local(&self) -> Option<&Local> {
        if let Self::Local(local) = self {
            Some(local)
        } else {
            None
        }
    }

    pub fn task(&self) -> Option<&ModelTask> {
        self.local()?.session.model.description.spec.task.as_deref()
    }

    /// The flags of the strategy and of the shortcuts apply to it.
    async fn fast(lane: &Partner<String>, options: &Eval) -> Result<Self> {
        let (name, precision) = match lane {
            Partner::Local { model, precision } => (model, *precision),
            Partner::Remote { model, endpoint } => {
                return Ok(Self::Hosted(
                    Hosted::new(model.clone(), endpoint.clone(), &options.concurrency)?,
                    None,
                ));
            }
        };
        let (mut session, strategy) =
            session::open(or_own(name, options), &options.strategy).await?;
        session.shortcuts = options.shortcuts.read();
        let settings = report::strategy(options, &session)
            .trim_start_matches(';')
            .to_owned();
        Ok(Self::Local(
            Local {
                session,
                precision,
                strategy,
                settings,
                shows_model: !name.is_empty(),
            }
            .into(),
        ))
    }

    async fn reference(lane: &Partner<String>, options: &Eval) -> Result<Self> {
        let Partner::Local {
            model: name,
            precision,
        } = lane
        else {
            return Self::fast(lane, options).await;
        };
        let model = model::open(or_own(name, options)).await?;
        let (fast_strategy, _) = options.strategy.read().map_err(anyhow::Error::msg)?;
        // A masked model has no plain way to write.
        let unmasks = model.description.spec.is_masked() && fast_strategy.unmasks();
        let strategy = if unmasks {
            fast_strategy
        } else {
            Strategy::Plain
        };
        let session = Session::new(model, &strategy, None)?;
        let settings = String::new();
        Ok(Self::Local(
            Local {
                session,
                precision: *precision,
                strategy,
                settings,
                shows_model: !name.is_empty(),
            }
            .into(),
        ))
    }
}

fn or_own<'a>(name: &'a str, options: &'a Eval) -> &'a str {
    if name.is_empty() {
        &options.shared.model
    } else {
        name
    }
}

fn own(precision: Precision) -> Partner<String> {
    Partner::Local {
        model: String::new(),
        precision,
    }
}

fn is_own(lane: &Partner<String>) -> bool {
    lane.model().is_some_and(String::is_empty)
}

/// The last is the reference.
pub async fn open(options: &Eval) -> Result<Vec<Contender>> {
    let mut fast = options.fast.clone();
    let names_model = options.shared.model != default_model(false);
    if fast.is_empty() || (names_model && !fast.iter().any(is_own)) {
        fast.insert(0, own(Precision::Int8));
    }
    let mut lanes = Vec::new();
    for lane in &fast {
        lanes.push(Contender::fast(lane, options).await?);
    }
    let is_task_file = lanes[0].task().is_some()
        && lanes[0]
            .local()
            .is_some_and(|own| own.session.model.description.quantized().is_some());
    let in_f32 = |name: &String| Partner::Local {
        model: name.clone(),
        precision: Precision::F32,
    };
    let reference = match &options.reference {
        Some(text) => Some(Partner::read(text).unwrap_or_else(|| in_f32(text))),
        None => (fast.iter().all(is_own) && !is_task_file).then(|| own(Precision::F32)),
    };
    if let Some(reference) = reference {
        lanes.push(Contender::reference(&reference, options).await?);
    }
    set_prices(&mut lanes, options)?;
    Ok(lanes)
}

fn set_prices(lanes: &mut [Contender], options: &Eval) -> Result<()> {
    let mut prices = options.price.iter();
    let mut hosted = 0;
    for lane in lanes {
        if let Contender::Hosted(_, price) = lane {
            *price = prices.next().copied();
            hosted += 1;
        }
    }
    if hosted == 0
        && (options.hosted_system.is_some()
            || options.concurrency.concurrency.is_some()
            || !options.price.is_empty())
    {
        bail!(
            "--hosted-system, --price and --concurrency are for a hosted lane. Add one, as in \
             --reference MODEL:remote@URL."
        );
    }
    if !options.price.is_empty() && options.price.len() != hosted {
        bail!("Give one --price for each of the {hosted} hosted lanes, in their order.");
    }
    Ok(())
}

/// How each lane is asked. A task model gets the bare message. Beside one, any other lane is told
/// its task and held to its answers, as far as the flags say nothing else.
pub async fn setups(lanes: &mut [Contender], options: &Eval) -> Result<Vec<Setup>> {
    let task = lanes.iter().find_map(Contender::task).cloned();
    let for_task = task.as_ref().map(|task| Grader::for_task(task.outline()));
    let given = Setup {
        grader: options.grade.or(for_task).unwrap_or_default(),
        ..options.asking.setup(options.max_tokens)?
    };
    let are_all_taught = lanes.iter().all(|lane| lane.task().is_some());
    let mut all = Vec::new();
    for lane in lanes {
        let mut setup = given.clone();
        if let Some(own) = lane.task() {
            setup.max_tokens = setup.max_tokens.or(own.outline().max_tokens);
            all.push(if are_all_taught { setup } else { bare(setup) });
            continue;
        }
        let can_chat = match lane {
            Contender::Local(local) if task.is_some() => {
                local.session.model.read_template().await?;
                local.session.model.description.tokenizer.has_template()
            }
            _ => true,
        };
        if let (Contender::Hosted(..), Some(system)) = (&lane, &options.hosted_system) {
            set_system(&mut setup, system);
        }
        if let Some(task) = &task {
            explain(&mut setup, task, can_chat);
        }
        all.push(setup);
    }
    Ok(all)
}

/// Without what is meant for the lanes that write.
fn bare(setup: Setup) -> Setup {
    Setup {
        constraints: Constraints {
            choices: setup.constraints.choices,
            ..Constraints::default()
        },
        max_tokens: setup.max_tokens,
        grader: setup.grader,
        ..Setup::default()
    }
}

fn set_system(setup: &mut Setup, text: &str) {
    setup.is_chat = true;
    setup.opening.retain(|message| message.role != Role::System);
    setup.opening.splice(..0, Message::system(text));
}

fn explain(setup: &mut Setup, task: &ModelTask, can_chat: bool) {
    if can_chat
        && setup
            .opening
            .iter()
            .all(|message| message.role != Role::System)
    {
        set_system(setup, &task.instruction());
    }
    if setup.constraints == Constraints::default() {
        setup.constraints = task.constraints();
    }
    setup.max_tokens.get_or_insert(task.max_tokens());
}
