//! The options that several subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use fence_common::client::{self, Client, IssuerUrl};

use crate::store::embedded::{self, Embedded, Purpose};
use crate::store::redis::{DEFAULT_PREFIX, Redis};
use crate::store::{Bounds, Store};

const ADMIN_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreOptions {
    /// The embedded store's folder [default: ~/.local/state/git-fence/issuer]
    #[arg(long, value_name = "DIR", conflicts_with = "redis")]
    data: Option<PathBuf>,
    /// Keep grants in Redis: redis://, rediss:// or redis+sentinel://. Use the variable if it holds a password
    #[arg(long, value_name = "URL", env = "FENCE_REDIS", hide_env_values = true)]
    redis: Option<String>,
    /// What the Redis keys start with. Issuers that share it share their grants
    #[arg(long, value_name = "PREFIX", default_value = DEFAULT_PREFIX)]
    redis_prefix: String,
    /// Trust these PEM certificates for Redis, in place of the system's
    #[arg(long, value_name = "FILE", requires = "redis")]
    redis_ca_file: Option<PathBuf>,
}

impl StoreOptions {
    fn folder(&self) -> anyhow::Result<PathBuf> {
        self.data.clone().or_else(default_folder).context("HOME is not set; give --data")
    }

    /// Which store this is, so that a mistyped folder is noticed.
    pub fn describe(&self) -> anyhow::Result<String> {
        if self.redis.is_some() {
            return Ok(format!("Redis, under the prefix {}", self.redis_prefix));
        }
        let folder = std::path::absolute(self.folder()?)?;
        let is_new = !embedded::is_in(&folder);
        Ok(format!("{} store in {}", if is_new { "a NEW" } else { "the" }, folder.display()))
    }

    pub fn open(&self, bounds: Bounds, purpose: Purpose) -> anyhow::Result<Box<dyn Store>> {
        if let Some(url) = &self.redis {
            return Ok(Box::new(Redis::open(
                url,
                &self.redis_prefix,
                self.redis_ca_file.as_deref(),
                bounds,
            )?));
        }
        let described = self.describe()?;
        let store = Embedded::open(&self.folder()?, bounds, purpose)?;
        crate::log::info(&format!("using {described}"));
        Ok(Box::new(store))
    }
}

/// Not the working folder: starting the issuer from somewhere else would start its counter again.
fn default_folder() -> Option<PathBuf> {
    let variable =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state =
        variable("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    variable("STATE_DIRECTORY").or(state.map(|state| state.join("git-fence/issuer")))
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Issuer")]
pub struct ClientOptions {
    /// Where the issuer listens
    #[arg(
        long,
        value_name = "URL",
        env = "FENCE_ISSUER",
        hide_env_values = true,
        default_value = "http://127.0.0.1:7878"
    )]
    // Parsed here and not by clap, which would repeat a password in it.
    issuer: String,
    /// A file with your key
    #[arg(long, value_name = "FILE", env = "FENCE_KEY_FILE", hide_env_values = true)]
    key_file: Option<PathBuf>,
    /// Trust these PEM certificates, in place of the system's
    #[arg(long, value_name = "FILE", env = "FENCE_CA_FILE", hide_env_values = true)]
    ca_file: Option<PathBuf>,
}

impl ClientOptions {
    pub fn connect(&self) -> anyhow::Result<Client> {
        let url: IssuerUrl = self
            .issuer
            .parse()
            .map_err(|problem| fence_common::Refusal::invalid("--issuer", problem))?;
        let (key_file, ca_file) = (self.key_file.as_deref(), self.ca_file.as_deref());
        Ok(Client::new(client::Options { url: &url, key_file, ca_file, deadline: ADMIN_DEADLINE })?)
    }
}
