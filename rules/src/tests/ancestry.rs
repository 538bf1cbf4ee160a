use super::world::{Files, NOW, World, seeds};
use crate::repo::Ancestry;

#[test]
fn shared_merge_bases_are_those_of_gix_and_of_the_definition_whatever_the_dates() {
    for seed in seeds(60) {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let mut ids = vec![world.main()];
        for _ in 0..60 {
            match seed % 3 {
                0 => world.clock = NOW - random.i64(0..1000),
                1 if random.u8(..8) == 0 => world.clock -= random.i64(0..20),
                _ => world.clock -= random.i64(0..2),
            }
            let count = [0, 1, 1, 1, 1, 1, 1, 2, 2, 3][random.usize(..10)];
            let mut parents: Vec<_> = (0..count)
                .map(|_| ids[random.usize(ids.len().saturating_sub(6)..ids.len())])
                .collect();
            parents.sort();
            parents.dedup();
            ids.push(world.commit(&parents, Files::new()));
        }
        let tips: Vec<_> =
            (0..random.usize(1..4)).map(|_| ids[random.usize(30..ids.len())]).collect();
        let (repository, mut shared) = (world.repository(), Ancestry::of(tips.clone()));
        random.shuffle(&mut ids);
        for id in ids {
            let expected = world.merge_bases(id, &tips);
            assert_eq!(repository.merge_bases(&mut shared, id).unwrap(), expected, "seed {seed}");
            let alone = repository.merge_bases(&mut Ancestry::of(tips.clone()), id).unwrap();
            assert_eq!(alone, expected, "seed {seed}");
            let mut graph = gix::revwalk::Graph::new(&world.store, None);
            let by_gix = gix::revision::plumbing::merge_base(id, &tips, &mut graph).unwrap();
            let by_gix: Vec<_> = by_gix.into_iter().flatten().collect();
            // Where dates run backwards, gix also gives bases that are ancestors of others.
            assert!(expected.iter().all(|base| by_gix.contains(base)), "seed {seed}");
        }
    }
}
