//! What happened in a run, and the checker that names any guarantee that broke.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// `began` and `ended` are moments on one counter, taken before a request and after its answer.
#[derive(Clone, Debug)]
pub struct Granted {
    pub branch: &'static str,
    pub token: u64,
    pub began: u64,
    pub ended: u64,
    /// In the issuer's milliseconds, where they are known.
    pub lease: Option<Range<u64>>,
    /// The moment before its holder asked to release it.
    pub released: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Told {
    Landed,
    Fenced,
    /// Any other failure. The push may have landed all the same.
    Unsure,
}

#[derive(Clone, Debug)]
pub struct Pushed {
    pub branch: &'static str,
    pub number: u64,
    pub token: u64,
    pub began: u64,
    pub told: Told,
    /// The branch's mark when the push had ended. Each token pushes once.
    pub mark_after: Option<u64>,
}

/// From the server's own reflog, in order.
#[derive(Clone, Debug)]
pub struct Landing {
    pub branch: &'static str,
    pub number: u64,
    pub token: u64,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub grants: Vec<Granted>,
    pub pushes: Vec<Pushed>,
    pub landings: Vec<Landing>,
    /// The numbers in the sets at the end.
    pub surviving: BTreeSet<u64>,
    /// Pushes that moved their branch, while their move of the trunk was refused.
    pub landed_in_part: usize,
}

impl History {
    pub fn acknowledged(&self) -> impl Iterator<Item = &Pushed> {
        self.pushes.iter().filter(|push| push.told == Told::Landed)
    }

    pub fn lost(&self) -> usize {
        self.acknowledged().filter(|push| !self.surviving.contains(&push.number)).count()
    }

    /// The first breach of each guarantee, by its name. Genuine is held only against pushes that
    /// `asked_the_issuer`.
    pub fn broken(&self, asked_the_issuer: bool) -> BTreeMap<&'static str, String> {
        let checks = [
            ("Rising", self.fallen_token()),
            ("Exclusive", self.overlap()),
            ("Fenced", self.fallen_landing()),
            ("Harmless", self.refused_landing().or_else(|| self.refused_mark())),
            ("Genuine", if asked_the_issuer { self.superseded_landing() } else { None }),
        ];
        checks.into_iter().filter_map(|(name, breach)| Some((name, breach?))).collect()
    }

    fn fallen_token(&self) -> Option<String> {
        self.grants.iter().enumerate().find_map(|(index, grant)| {
            let is_breach = |(other, earlier): &(usize, &Granted)| {
                *other != index
                    && (earlier.token == grant.token
                        || (earlier.ended < grant.began && earlier.token > grant.token))
            };
            let (_, earlier) = self.grants.iter().enumerate().find(is_breach)?;
            Some(format!("token {} was granted after {}", grant.token, earlier.token))
        })
    }

    fn overlap(&self) -> Option<String> {
        self.grants.iter().find_map(|grant| {
            let granted_at = grant.lease.as_ref()?.start;
            let was_live = |other: &&Granted| {
                other.branch == grant.branch
                    && other.token < grant.token
                    && grant.ended < other.released
                    && other.lease.as_ref().is_some_and(|lease| lease.contains(&granted_at))
            };
            let other = self.grants.iter().find(was_live)?;
            Some(format!("token {} was granted while {} was live", grant.token, other.token))
        })
    }

    fn fallen_landing(&self) -> Option<String> {
        let mut last: BTreeMap<&str, u64> = BTreeMap::new();
        self.landings.iter().find_map(|Landing { branch, token, .. }| {
            last.insert(branch, *token)
                .filter(|before| before > token)
                .map(|before| format!("{token} landed on {branch} after {before}"))
        })
    }

    fn landed(&self) -> impl Iterator<Item = &Pushed> {
        let numbers: BTreeSet<u64> = self.landings.iter().map(|landing| landing.number).collect();
        self.pushes.iter().filter(move |push| numbers.contains(&push.number))
    }

    fn refused_landing(&self) -> Option<String> {
        self.landed()
            .find(|push| push.told == Told::Fenced)
            .map(|push| format!("{} was told FENCED, and landed", push.number))
    }

    fn refused_mark(&self) -> Option<String> {
        self.pushes
            .iter()
            .find(|push| push.told == Told::Fenced && push.mark_after == Some(push.token))
            .map(|push| format!("token {} was told FENCED, and left its mark", push.token))
    }

    fn superseded_landing(&self) -> Option<String> {
        self.landed().find_map(|push| {
            let is_successor = |grant: &&Granted| {
                grant.branch == push.branch && grant.token > push.token && grant.ended < push.began
            };
            self.grants.iter().find(is_successor).map(|grant| {
                format!(
                    "a push under {} began after {} was granted, and landed",
                    push.token, grant.token
                )
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Token 1 adds 10, then token 2 adds 20.
    fn sound() -> History {
        let turns = [(1, 10), (2, 20)];
        History {
            grants: turns
                .map(|(token, at)| Granted {
                    branch: "x",
                    token,
                    began: at,
                    ended: at + 1,
                    lease: Some(at..at + 50),
                    released: at + 3,
                })
                .into(),
            pushes: turns
                .map(|(token, at)| Pushed {
                    branch: "x",
                    number: at,
                    token,
                    began: at + 2,
                    told: Told::Landed,
                    mark_after: Some(token),
                })
                .into(),
            landings: turns.map(|(token, number)| Landing { branch: "x", number, token }).into(),
            surviving: [10, 20].into(),
            landed_in_part: 0,
        }
    }

    fn grant(token: u64, began: u64) -> Granted {
        Granted { branch: "y", token, began, ended: 99, lease: None, released: 100 }
    }

    fn verdict(damage: impl FnOnce(&mut History)) -> (Vec<&'static str>, usize) {
        let mut history = sound();
        damage(&mut history);
        (history.broken(true).into_keys().collect(), history.lost())
    }

    #[test]
    fn each_breach_is_named() {
        assert_eq!(verdict(|history| history.grants.push(grant(2, 0))), (vec!["Rising"], 0));
        assert_eq!(verdict(|history| history.grants.push(grant(0, 30))), (vec!["Rising"], 0));
        assert_eq!(verdict(|history| history.grants[0].released = 30), (vec!["Exclusive"], 0));
        let refused = |history: &mut History| {
            history.pushes[1].told = Told::Fenced;
            history.landings.pop();
        };
        assert_eq!(verdict(refused), (vec!["Harmless"], 0));
        assert_eq!(verdict(|history| history.landings.reverse()), (vec!["Fenced"], 0));
        assert_eq!(verdict(|history| history.pushes[0].told = Told::Fenced), (vec!["Harmless"], 0));
        assert_eq!(verdict(|history| history.pushes[0].began = 30), (vec!["Genuine"], 0));
        assert_eq!(verdict(|history| history.surviving.clear()), (vec![], 2));
    }

    #[test]
    fn what_is_allowed_is_not() {
        assert_eq!(verdict(|_| {}), (vec![], 0));
        assert_eq!(verdict(|history| history.grants.push(grant(0, 0))), (vec![], 0));
        assert_eq!(
            verdict(|history| history.landings.push(Landing { branch: "y", number: 5, token: 1 })),
            (vec![], 0)
        );
        let lapsed = |history: &mut History| {
            (history.grants[0].released, history.grants[0].lease) = (30, Some(10..20));
        };
        assert_eq!(verdict(lapsed), (vec![], 0));
        let unsure = |history: &mut History| {
            history.pushes[0].told = Told::Unsure;
            history.surviving.remove(&10);
        };
        assert_eq!(verdict(unsure), (vec![], 0));
    }
}
