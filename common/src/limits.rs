//! Every size, wait and retry that a user can run into. `docs/limits.md` lists the same figures.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Words

/// The largest integer that every JSON reader, and Lua, holds exactly.
pub const TOKEN_MAX: u64 = (1 << 53) - 1;
/// Half of the token space, so that no reported floor can use the counter up.
pub const FLOOR_MAX: u64 = 1 << 52;
pub const SCOPE_BYTES: usize = 512;
pub const RESOURCE_BYTES: usize = 4 * KIB;
pub const HOLDER_BYTES: usize = 200;
pub const SECRET_BYTES: usize = 128;
/// 128 bits in base64, the densest alphabet that a request id may use.
pub const REQUEST_ID_MIN_BYTES: usize = 22;

// Requests

pub const RESOURCES_PER_GRANT: usize = 64;
/// In all the resources of one request. Each costs a look-up, and Redis serves nobody meanwhile.
pub const SEGMENTS_PER_GRANT: usize = 1024;
pub const WRITES_PER_CHECK: usize = 64;
pub const REASON_BYTES: usize = 500;
pub const TTL_DEFAULT_MS: u64 = 120_000;
pub const TTL_MIN_MS: u64 = 100;
pub const TTL_MAX_MS: u64 = 24 * 3_600_000;
pub const WAIT_MAX_MS: u64 = 3_600_000;
pub const PAGE_DEFAULT: usize = 200;
pub const PAGE_MAX: usize = 1000;
/// A page ends early once its entries pass this size.
pub const PAGE_BYTES: usize = 256 * KIB;
/// How many entries a page may look at, so that a rare scope cannot hold up other requests.
pub const PAGE_SCAN: usize = 2000;
pub const ANSWER_BYTES: usize = 4 * MIB;

// The issuer's public socket

pub const REQUEST_HEAD_BYTES: usize = 16 * KIB;
pub const REQUEST_HEADERS: usize = 64;
pub const REQUEST_BODY_BYTES: usize = 64 * KIB;
pub const CONNECTIONS: usize = 4096;
/// Between the edge and the store, and so the most in one round. Others wait their turn.
pub const REQUESTS_IN_FLIGHT: usize = 256;
/// For a TLS handshake, for a request from its first byte to its last, and for taking an answer.
pub const TRANSFER_DEADLINE: Duration = Duration::from_secs(10);
pub const IDLE_DEADLINE: Duration = Duration::from_secs(60);
pub const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

// The issuer's stores

pub const RETAIN_DEFAULT: Duration = Duration::from_secs(24 * 3600);
pub const LIVE_GRANTS: usize = 500_000;
pub const LAPSED_GRANTS: usize = 200_000;
pub const FINISHED_GRANTS: usize = 50_000;
pub const EVENTS: usize = 100_000;
/// An event names at most this many resources, and counts the rest.
pub const RESOURCES_PER_EVENT: usize = 8;
pub const WAITERS: usize = 2048;
/// For each step of talking to Redis. Short enough that the hook hears the cause in time.
pub const REDIS_DEADLINE: Duration = Duration::from_millis(800);

// The hook

pub const CHECK_DEADLINE: Duration = Duration::from_secs(2);
pub const MARKS_LOCK_WAIT: Duration = Duration::from_secs(5);
/// How long a higher token waits for a lower one that is landing on the same path.
pub const FLIGHT_WAIT: Duration = Duration::from_secs(2);
pub const MARK_BYTES: usize = 512 * KIB;
pub const SETTINGS_BYTES: usize = MIB;
/// For a push with a token. One without is bounded only by `HOOK_INPUT_BYTES`.
pub const REFS_PER_PUSH: usize = 100_000;
pub const HOOK_INPUT_BYTES: usize = 256 * MIB;
/// Paths or globs under one key of the settings or the rules file.
pub const GUARDED_PATHS: usize = 64;
/// Paths that globs match among what one update changes.
pub const MATCHED_PATHS: usize = 10_000;
/// The size of `.git-fence.toml`.
pub const RULES_FILE_BYTES: usize = 64 * KIB;
/// How long after its last commit a branch still counts as open, unless `idle-after` is set.
pub const IDLE_AFTER_DEFAULT: Duration = Duration::from_secs(14 * 24 * 3600);
pub const TRUNKS: usize = 256;
/// The largest commit, tag or tree that path and history rules will read.
pub const OBJECT_BYTES: usize = 32 * MIB;
pub const TREE_DEPTH: usize = 256;
/// Tree entries compared for one ref.
pub const TREE_ENTRIES: usize = 2_000_000;
/// A refusal lists this many faults, and counts the rest.
pub const FAULTS_SHOWN: usize = 1000;
pub const RESOURCES_PER_DECISION: usize = 20;
pub const DECISION_LOG_BYTES: usize = 8 * MIB;
pub const DECISION_LOG_FILES: usize = 4;

// The agent's side

pub const AGENT_DEADLINE: Duration = Duration::from_secs(5);
/// A harness gives its last hook a second and a half.
pub const HARNESS_DEADLINE: Duration = Duration::from_secs(1);
pub const HARNESS_INPUT_BYTES: usize = 64 * MIB;
pub const HARNESS_CONTEXT_BYTES: usize = 9000;
pub const FILES_PER_EVENT: usize = 100;
/// A longer shell command is let through unread.
pub const SHELL_BYTES: usize = 256 * KIB;
/// Shells within shells, and aliases of aliases.
pub const SHELL_DEPTH: usize = 8;
/// Below the minute that clients give a tool.
pub const MCP_WAIT: Duration = Duration::from_secs(45);
pub const SHARED_FILE_BYTES: usize = 64 * MIB;
/// Files, commits or versions in one list of `show`.
pub const SHOWN_ENTRIES: usize = 20;
pub const RUN_RENEWS_WITHIN: Duration = Duration::from_secs(5);
/// From SIGTERM to SIGKILL, for a command whose grant is lost.
pub const RUN_STOP_GRACE: Duration = Duration::from_secs(5);
pub const DATABASE_CONNECT: Duration = Duration::from_secs(10);
/// How long a stalled holder's open transaction can hold up a takeover.
pub const TAKEOVER_WAIT: Duration = Duration::from_secs(5);
pub const MIGRATION_BYTES: usize = 64 * MIB;
