//! Every size, wait and retry that a user can run into. `docs/limits.md` lists the same figures.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Words

/// The largest integer that every JSON reader, and Lua, holds exactly.
pub const TOKEN_MAX: u64 = (1 << 53) - 1;
/// Half of the token space, so that no reported floor can use the counter up.
pub const FLOOR_MAX: u64 = 1 << 52;
/// The highest floor for `recover`. It leaves a trillion tokens.
pub const RECOVER_FLOOR_MAX: u64 = (1 << 53) - (1 << 40);
/// A reported floor counts only up to the clock in microseconds, this much later.
pub const FLOOR_AHEAD_MS: u64 = 3_600_000;
/// The longest scope, once normalised.
pub const SCOPE_BYTES: usize = 512;
/// The longest resource that a request or a setting may name.
pub const RESOURCE_BYTES: usize = 4 * KIB;
/// The longest name of a holder.
pub const HOLDER_BYTES: usize = 200;
/// The longest proof or request id.
pub const SECRET_BYTES: usize = 128;
/// 128 bits in base64, the densest alphabet that a request id may use.
pub const REQUEST_ID_MIN_BYTES: usize = 22;

// Requests

/// Resources in one acquire or release.
pub const RESOURCES_PER_GRANT: usize = 1024;
/// Beyond this many, `git fence` asks for the folders that paths share. An older issuer takes no more.
pub const RESOURCES_UNFOLDED: usize = 64;
/// In all the resources of one request. Each costs a look-up, and Redis serves nobody meanwhile.
pub const SEGMENTS_PER_GRANT: usize = 1024;
/// Resources that one check may name as about to be written.
pub const WRITES_PER_CHECK: usize = 64;
/// Changes of refs that one check, and so its event, may name.
pub const COMMITS_PER_CHECK: usize = 8;
/// Discarded tips that one check, and so its event, may name.
pub const DISCARDS_PER_CHECK: usize = 8;
/// The longest reason for revoking a grant.
pub const REASON_BYTES: usize = 500;
/// The lease of an acquire that names none.
pub const TTL_DEFAULT_MS: u64 = 120_000;
/// The shortest lease.
pub const TTL_MIN_MS: u64 = 100;
/// The longest lease.
pub const TTL_MAX_MS: u64 = 24 * 3_600_000;
/// The longest that an acquire may wait in line.
pub const WAIT_MAX_MS: u64 = 3_600_000;
/// Entries in a page of leases or events, unless `limit` is given.
pub const PAGE_DEFAULT: usize = 200;
/// The highest `limit` for a page.
pub const PAGE_MAX: usize = 1000;
/// A page ends early once its entries pass this size.
pub const PAGE_BYTES: usize = 256 * KIB;
/// How many entries a page may look at, so that a rare scope cannot hold up other requests.
pub const PAGE_SCAN: usize = 2000;
/// How many bytes of entries a page may look at.
pub const PAGE_SCAN_BYTES: usize = MIB;
/// Reads of pages that may wait at one issuer. One key may take half of the free places.
pub const READS_WAITING: usize = 1024;
/// The longest text to search incidents for.
pub const SEARCH_BYTES: usize = 512;
/// A wait that a proxy cuts off sooner than this is not taken up again.
pub const WAIT_CUT_OFF_MIN: Duration = Duration::from_millis(500);
/// The largest answer that the client reads.
pub const ANSWER_BYTES: usize = 4 * MIB;

// The issuer's public socket

/// The request line and all headers together.
pub const REQUEST_HEAD_BYTES: usize = 16 * KIB;
/// Headers in one request.
pub const REQUEST_HEADERS: usize = 64;
/// The largest body of a request.
pub const REQUEST_BODY_BYTES: usize = 64 * KIB;
/// Open connections. At the limit, the client that has stalled longest is dropped.
pub const CONNECTIONS: usize = 4096;
/// Between the edge and the store, and so the most in one round. Others wait their turn.
pub const REQUESTS_IN_FLIGHT: usize = 256;
/// For a TLS handshake, for a request from its first byte to its last, and for taking an answer.
pub const TRANSFER_DEADLINE: Duration = Duration::from_secs(10);
/// How long a connection stays open between requests.
pub const IDLE_DEADLINE: Duration = Duration::from_secs(60);
/// How long the requests in flight may take after SIGTERM.
pub const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

// The issuer's stores

/// How long a lapsed or finished grant is remembered, unless `--retain` is given.
pub const RETAIN_DEFAULT: Duration = Duration::from_secs(24 * 3600);
/// Live grants in a store. At the limit, an acquire is UNAVAILABLE.
pub const LIVE_GRANTS: usize = 500_000;
/// Lapsed grants that are remembered. The oldest are forgotten first.
pub const LAPSED_GRANTS: usize = 200_000;
/// Superseded and ended grants that are remembered, so that FENCED can say why.
pub const FINISHED_GRANTS: usize = 50_000;
/// How many of the newest events are kept.
pub const EVENTS: usize = 100_000;
/// An event names at most this many resources, and counts the rest.
pub const RESOURCES_PER_EVENT: usize = 8;
/// Beyond its first, an event names no more resources than fit in this, and no more refs either.
pub const NAME_BYTES_PER_EVENT: usize = KIB;
/// The size of all the events that are kept.
pub const EVENT_BYTES: usize = 32 * MIB;
/// How many bytes of events one key may cause at once.
pub const EVENT_BYTES_PER_KEY: usize = 4 * MIB;
/// How many more it may cause each second. Events beyond that are kept short, and are not logged.
pub const EVENT_BYTES_PER_KEY_SECOND: usize = 64 * KIB;
/// Checks of unknown grants that are recorded for one key at once. It earns one more each second.
pub const UNKNOWN_CHECKS_PER_KEY: usize = 100;
/// The size of all the incidents that are kept.
pub const INCIDENT_BYTES: usize = 16 * MIB;
/// An incident describes this many refused writes, and counts the rest.
pub const REFUSALS_PER_INCIDENT: usize = 8;
/// A sender that reports the same push as refused within this time is not counted again.
pub const SAME_REFUSAL_MS: u64 = 10_000;
/// The memory for grants, in MiB, unless `--memory` is given.
pub const MEMORY_DEFAULT_MIB: u64 = 512;
/// One key may take one part in this many of each limit on grants and incidents.
pub const KEY_SHARES: usize = 8;
/// Acquires in line at one issuer. One key may take half of the free places. Any more are tried
/// once, and do not wait.
pub const WAITERS: usize = 2048;
/// The size of all the acquires in line. One key may take half of what is free.
pub const WAITER_BYTES: usize = 32 * MIB;
/// How long the place of a waiter that was cut off is kept for the same request id.
pub const PLACE_KEPT: Duration = Duration::from_secs(5);
/// A smaller step back of Redis's clock is not made up for.
pub const CLOCK_SLACK_MS: u64 = 50;
/// For each step of talking to Redis. Short enough that the hook hears the cause in time.
pub const REDIS_DEADLINE: Duration = Duration::from_millis(800);

// The hook

/// How long the hook waits for the issuer's answer to a check.
pub const CHECK_DEADLINE: Duration = Duration::from_secs(2);
/// How long a writer waits for the lock on the marks, or on any other shared file.
pub const MARKS_LOCK_WAIT: Duration = Duration::from_secs(5);
/// How long a higher token waits for a lower one that is landing on the same path.
pub const FLIGHT_WAIT: Duration = Duration::from_secs(2);
/// On GitLab, how long a write that has passed the update hook holds up higher tokens, unless its
/// ref moves sooner.
pub const LANDING_WINDOW: Duration = Duration::from_secs(5);
/// How long `install` and `doctor` wait for their push to `--url`.
pub const URL_PROOF_DEADLINE: Duration = Duration::from_secs(120);
/// The largest mark file that is read.
pub const MARK_BYTES: usize = 512 * KIB;
/// The largest file of settings, keys or certificates.
pub const SETTINGS_BYTES: usize = MIB;
/// For a push with a token. One without is bounded only by `HOOK_INPUT_BYTES`.
pub const REFS_PER_PUSH: usize = 100_000;
/// The list of updates that git hands to the hook.
pub const HOOK_INPUT_BYTES: usize = 256 * MIB;
/// Paths or globs under one key of the settings or the rules file.
pub const GUARDED_PATHS: usize = 64;
/// Paths that globs match among what one update changes.
pub const MATCHED_PATHS: usize = 10_000;
/// The size of `.git-fence.toml`.
pub const RULES_FILE_BYTES: usize = 64 * KIB;
/// How long after its last commit a branch still counts as open, unless `idle-after` is set.
pub const IDLE_AFTER_DEFAULT: Duration = Duration::from_secs(14 * 24 * 3600);
/// Branches that the `trunk` globs may match.
pub const TRUNKS: usize = 256;
/// The largest commit, tag or tree that path and history rules will read.
pub const OBJECT_BYTES: usize = 32 * MIB;
/// How many folders deep two trees are compared.
pub const TREE_DEPTH: usize = 256;
/// Tree entries compared for one ref.
pub const TREE_ENTRIES: usize = 2_000_000;
/// The files and folders in one sequence of migrations.
pub const MIGRATION_FILES: usize = 200_000;
/// The largest migration, journal or snapshot that Sound reads. A larger one gives a warning.
pub const MIGRATION_SOURCE_BYTES: usize = 8 * MIB;
/// How deep in brackets a Python value is read.
pub const PYTHON_NESTING: usize = 16;
/// How many tokens of one Python statement are read.
pub const PYTHON_STATEMENT_TOKENS: usize = 100_000;
/// How many of a trunk's commits are searched for a reverted number, or for when a migration came.
pub const LOOKBACK_COMMITS: usize = 1000;
/// That search for a reverted number ends at this many changes of the folder.
pub const LOOKBACK_CHANGES: usize = 50;
/// For how many of the migrations that one update renumbers it is asked whether they came late, and of those
/// that it adds whether they are copies.
pub const MENDED_MIGRATIONS: usize = 20;
/// A refusal lists this many faults, and counts the rest.
pub const FAULTS_SHOWN: usize = 1000;
/// Resources that one line of the decision log names.
pub const RESOURCES_PER_DECISION: usize = 20;
/// The size at which the decision log is rotated.
pub const DECISION_LOG_BYTES: usize = 8 * MIB;
/// How many files of the decision log are kept.
pub const DECISION_LOG_FILES: usize = 4;

// The agent's side

/// How long `git fence` waits for one answer from the issuer.
pub const AGENT_DEADLINE: Duration = Duration::from_secs(5);
/// A harness gives its last hook a second and a half.
pub const HARNESS_DEADLINE: Duration = Duration::from_secs(1);
/// What `setup` tells a harness to allow one hook. A first write fetches the remote.
pub const HOOK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a command waits for another of the same holder that acquires, pushes or releases.
pub const GRANT_LOCK_WAIT: Duration = Duration::from_secs(40);
/// How many earlier tokens of one grant are remembered as its own.
pub const WIDENINGS: usize = 256;
/// The longest that a shell command's stated timeout keeps a lease.
pub const COMMAND_LEASE: Duration = Duration::from_secs(3600);
/// The work trees in which one harness event acts.
pub const TREES_PER_EVENT: usize = 16;
/// Others' commits that one rewrite may drop and prove to be kept.
pub const REPLACED_COMMITS: usize = 1000;
/// In that proof, a larger file is compared whole, and not by its lines.
pub const COMPARED_FILE_BYTES: usize = 8 * MIB;
/// How long a git command may say nothing before it is stopped, unless `fence.timeout` is set.
pub const GIT_SILENCE: Duration = Duration::from_secs(60);
/// The same, for a push that runs the user's pre-push hook.
pub const PRE_PUSH_SILENCE: Duration = Duration::from_secs(900);
/// How long it is remembered that a remote takes no push options.
pub const NO_OPTIONS_KEPT: Duration = Duration::from_secs(3600);
/// How often a push is judged, if the remote keeps moving or turns out to guard more.
pub const PUSH_TRIES: usize = 6;
/// How long a push that acquires by itself waits for another holder.
pub const PUSH_WAIT: Duration = Duration::from_secs(5);
/// How often a git command is tried while another has one of its files locked.
pub const GIT_LOCK_TRIES: usize = 5;
/// The largest event or summary that is read from a harness.
pub const HARNESS_INPUT_BYTES: usize = 64 * MIB;
/// The longest text that a hook puts before the model. The rest is cut off.
pub const HARNESS_CONTEXT_BYTES: usize = 9000;
/// Files whose content is recorded for one use of a tool.
pub const FILES_PER_EVENT: usize = 100;
/// A longer shell command is let through unread.
pub const SHELL_BYTES: usize = 256 * KIB;
/// Shells within shells, and aliases of aliases.
pub const SHELL_DEPTH: usize = 8;
/// Below the minute that clients give a tool.
pub const MCP_WAIT: Duration = Duration::from_secs(45);
/// The largest file for `git fence read` and `git fence write`.
pub const SHARED_FILE_BYTES: usize = 64 * MIB;
/// Files, commits or versions in one list of `show`.
pub const SHOWN_ENTRIES: usize = 20;
/// The diff of the changes that a holder has missed. It must fit in a harness's context.
pub const DIFF_BYTES: usize = 4500;
/// The commits of one branch that are told apart. What was missed before them counts as one change.
pub const MISSED_CHANGES: usize = 200;
/// The files that one missed change names.
pub const MISSED_FILES: usize = 100;
/// The acquires of which a work tree remembers what they showed.
pub const SIGHTS: usize = 256;
/// The tips and edits that it remembers of them, and the edits that it remembers as confirmed.
pub const SIGHT_VERSIONS: usize = 10_000;
/// How far back in HEAD's reflog local work is looked for.
pub const REFLOG_ENTRIES: usize = 500;
/// The newest stashes, in which it is looked for too.
pub const LOCAL_BRANCHES: usize = 20;
/// How long the local issuer runs on with no connection.
pub const LOCAL_ISSUER_IDLE: Duration = Duration::from_secs(600);
/// How long a command waits for the local issuer to start, or to stop.
pub const LOCAL_ISSUER_WAIT: Duration = Duration::from_secs(15);
/// On a laptop, how long a fetch may say nothing before work goes on offline, unless `fence.timeout` is set.
pub const OFFLINE_AFTER: Duration = Duration::from_secs(15);
/// The guarded files whose times are looked at after each tool. Beyond them, only folders are.
pub const WATCHED_FILES: usize = 256;
/// The folders in which a guarded path may appear, and which are looked at after each tool.
pub const WATCHED_FOLDERS: usize = 128;
/// The files of which a clone remembers the order.
pub const ORDERED_FILES: usize = 10_000;
/// How long the state of a silent session is kept, or of one that has ended FENCED.
pub const SESSION_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
/// The longest pause between two renewals by `git fence run`.
pub const RUN_RENEWS_WITHIN: Duration = Duration::from_secs(5);
/// From SIGTERM to SIGKILL, for a command whose grant is lost.
pub const RUN_STOP_GRACE: Duration = Duration::from_secs(5);
/// How long a database may take to accept a connection and greet it.
pub const DATABASE_CONNECT: Duration = Duration::from_secs(10);
/// How long a stalled holder's open transaction can hold up a takeover.
pub const TAKEOVER_WAIT: Duration = Duration::from_secs(5);
/// The largest SQL file that `git fence db migrate` reads.
pub const MIGRATION_BYTES: usize = 64 * MIB;
