//! One simulated broker: the product's workers, each on a task, and two more that open logs and serve clients.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tenure_catalog::topics;
use tenure_controller::clock::{Bell, Clock, Moment, Worker};
use tenure_controller::message::Network;
use tenure_controller::peers::NoPeers;
use tenure_controller::steady::SteadyClock;
use tenure_controller::{FileLease, Plane, Platform, Settings, Standing, Timeouts};
use tenure_journal::decision::Registration;
use tenure_journal::fenced::Claimant;
use tenure_journal::ids::{FormatVersion, Incarnation, LeaderEpoch, LogId, Offset, WallTime};
use tenure_journal::sim::{self, Process, Sim, millis, pick};
use tenure_journal::state::ClusterState;
use tenure_journal::volume::Volume;
use tenure_journal::{LogError, Tailer};

use super::World;
use super::clients::{self, Mode, Open};
use super::network::SimNetwork;
use super::platform::SimApi;
use crate::follower::Follower;
use crate::leaders::tenures::{Phase, Tenures};

const WORKERS: usize = 6;
const SERVERS: usize = 2;

struct HostClock(Arc<World>, usize);

impl Clock for HostClock {
    fn now(&self) -> Moment {
        Moment::new(sim::now(), WallTime(clients::true_time().0 + self.0.skews.lock()[self.1]))
    }
}

/// An open log, which a task takes out while it uses it.
type Handle = Arc<Mutex<(LeaderEpoch, Option<Open>)>>;

struct Broker {
    world: Arc<World>,
    volume: Arc<dyn Volume>,
    clock: Arc<SteadyClock>,
    plane: Arc<Plane>,
    network: Arc<SimNetwork>,
    table: Arc<Mutex<(Tenures<Handle>, Arc<ClusterState>)>>,
    /// No longer led, and yet to be closed.
    relinquished: Arc<Mutex<Vec<Handle>>>,
    work: Arc<Bell>,
    roll: Mutex<Option<Worker>>,
    workers: Mutex<Vec<Worker>>,
}

pub(super) fn start(sim: &mut Sim, world: &Arc<World>, host: usize, process: Process) {
    world.wires.lock().plug(process, host);
    let booted = Rc::new(OnceCell::new());
    let (world, cell) = (world.clone(), booted.clone());
    sim.spawn(process, move || {
        let broker = boot(&world, host, process).inspect_err(clients::not_damage).ok();
        world.wires.lock().attach(process, broker.as_ref().map(|broker| broker.plane.clone()));
        if let Some(broker) = broker {
            let broker = cell.get_or_init(|| broker);
            broker.network.receive(&broker.plane);
        }
    });
    for task in 0..=WORKERS + SERVERS {
        let booted = booted.clone();
        sim.spawn(process, move || {
            let cell = booted.clone();
            sim::wait(Duration::from_secs(3600), move || cell.get().is_some());
            let broker: &Broker = booted.get().unwrap();
            let mut worker = broker.roll.lock().take_if(|_| task == WORKERS + SERVERS);
            if worker.is_none() {
                while broker.plane.status().standing != Standing::Member {
                    sim::sleep(millis(5..50));
                }
                worker = broker.workers.lock().pop_if(|_| task < WORKERS);
            }
            let (mut step, bell): (Box<dyn FnMut() -> Duration>, _) = match worker {
                Some(worker) => (worker.step, worker.bell),
                None => (Box::new(|| broker.serve()), broker.work.clone()),
            };
            loop {
                let (timeout, bell) = (step(), bell.clone());
                sim::wait(timeout.max(Duration::from_micros(10)), move || bell.answer());
            }
        });
    }
}

fn boot(world: &Arc<World>, host: usize, process: Process) -> Result<Broker, LogError> {
    let copy = world.copy.lock().clone().filter(|(on, _)| *on == host);
    let (volume, timeouts) = (copy.map_or(world.disk.clone(), |(_, copy)| copy).mount(host), Timeouts::default());
    let mut tailer = Tailer::open(volume.clone(), &world.layout.folders());
    tailer.poll(|_, _| {})?;
    let state = Arc::new(tailer.cursor().state().clone());
    let registration = Registration {
        name: format!("broker-{host}").parse().unwrap(),
        incarnation: Incarnation(volume.random_id()),
        control_address: process.0.to_string(),
        endpoints: Vec::new(),
        reads_format: FormatVersion::CURRENT,
        software_version: String::new(),
    };
    let (id, applied) = (registration.name.node_id(), Arc::new(Mutex::new(state.head().epoch)));
    let api = Arc::new(SimApi { world: world.clone(), applied: applied.clone(), knew: Mutex::default() });
    let lease = if world.uses_file_lease {
        Arc::new(FileLease::new(volume.clone(), &world.layout)) as _
    } else {
        api.clone() as _
    };
    let (clock, disk) =
        (Arc::new(SteadyClock::new(Arc::new(HostClock(world.clone(), host)), &state)), world.disk.clone());
    let settings = Settings {
        registration: Arc::new(registration),
        replaces: state.brokers().get(&id).map(|row| row.registration.incarnation),
        timeouts,
        rules: topics::Rules { purge_delay: Duration::from_secs(5), ..topics::Rules::default() },
        volume: volume.clone(),
        layout: world.layout.clone(),
        other_volumes: Box::new(|name, _, _| unreachable!("no simulated partition moves to {name}")),
        platform: Platform { lease, catalog: api, peers: Arc::new(NoPeers), chore: None },
        clock: clock.clone(),
        ailment: Box::new(move || (disk.hung_for(host) > timeouts.volume_stall).then(|| "the volume hangs".into())),
        on_commit: Box::new(drop),
    };
    let plane = Plane::new(settings, Arc::new(tailer.cursor().clone()), None);
    let (table, work) =
        (Arc::new(Mutex::new((Tenures::new(id), Arc::<ClusterState>::default()))), Arc::new(Bell::default()));
    let relinquished = Arc::<Mutex<Vec<Handle>>>::default();
    let (shared, bell, checked, to_close) = (table.clone(), work.clone(), world.clone(), relinquished.clone());
    let on_state = move |state: Arc<ClusterState>| {
        let (tenures, before) = &mut *shared.lock();
        checked.checks.lock().applied(before, &state);
        to_close.lock().extend(tenures.follow(&state));
        (*applied.lock(), *before) = (state.head().epoch, state.clone());
        bell.ring();
    };
    on_state(state);
    let on_read = Box::new(|outcome: Result<(), LogError>| outcome.err().iter().for_each(clients::not_damage));
    let follower =
        Follower { tailer, plane: plane.clone(), counts: Default::default(), on_state: Box::new(on_state), on_read };
    let network = Arc::new(SimNetwork { world: world.clone(), me: process });
    let mut workers = Vec::from(plane.workers(&(network.clone() as Arc<dyn Network>)));
    let roll = Mutex::new(Some(plane.roll(&(network.clone() as Arc<dyn Network>))));
    workers.push(follower.into_worker(timeouts.poll));
    Ok(Broker {
        world: world.clone(),
        volume,
        clock,
        plane,
        network,
        table,
        relinquished,
        work,
        roll,
        workers: Mutex::new(workers),
    })
}

impl Broker {
    /// One that the other server is using stays until that has put it back.
    fn next_to_close(&self) -> Option<Open> {
        let mut relinquished = self.relinquished.lock();
        let idle = relinquished.iter().position(|handle| handle.lock().1.is_some())?;
        relinquished.swap_remove(idle).lock().1.take()
    }

    /// Opens one log or serves one request, and says how long to rest.
    fn serve(&self) -> Duration {
        let next = self.table.lock().0.next(sim::now());
        if let Some((log, epoch)) = next {
            let (began, state) = (sim::now(), self.table.lock().1.clone());
            let claimant = Claimant {
                name: self.plane.name().clone(),
                incarnation: self.plane.incarnation(),
                epoch: epoch.into(),
            };
            let opened = Open::claim(&self.world, &self.volume, &state, log, &claimant, self.clock.now())
                .inspect_err(clients::not_damage);
            let outcome = opened.map(|open| (Arc::new(Mutex::new((epoch, open))), Offset(0)));
            let (_, report) = self.table.lock().0.opened(log, epoch, outcome, sim::now() - began, sim::now());
            report.into_iter().for_each(|report| self.plane.report(report));
            return Duration::ZERO;
        }
        let mode = self.world.clients.lock().mode;
        if mode == Mode::Stopping {
            self.relinquished.lock().extend(self.table.lock().0.clear());
        }
        if let Some(open) = self.next_to_close() {
            open.close().err().iter().for_each(clients::not_damage);
            return Duration::ZERO;
        }
        let leading = |(log, phase): (LogId, &Phase<Handle>)| match phase {
            Phase::Leading(handle) if handle.lock().1.is_some() => Some((log, handle.clone())),
            _ => None,
        };
        let mut idle: Vec<_> = self.table.lock().0.phases().filter_map(leading).collect();
        if mode == Mode::Busy && !idle.is_empty() {
            idle = vec![idle.swap_remove(pick(0..idle.len()))];
        }
        for (log, handle) in idle {
            let epoch = handle.lock().0;
            let open = handle.lock().1.take();
            let Some(mut open) = open else { continue };
            let now = self.clock.now();
            let served = if mode == Mode::Busy { open.serve(&self.world, log, now) } else { open.mark(now) };
            handle.lock().1 = Some(open);
            if let Err(error) = served.inspect_err(clients::not_damage) {
                let (_, report) = self.table.lock().0.lost(log, epoch, &error, sim::now());
                report.into_iter().for_each(|report| self.plane.report(report));
            }
        }
        millis(0..[10, 1000][pick(0..2)])
    }
}
