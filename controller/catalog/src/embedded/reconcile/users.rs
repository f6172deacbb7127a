//! The users of the embedded catalog, to their two files.

use tenure_journal::LogError;

use crate::embedded::FileCatalog;
use crate::users::{Carryover, FileSecrets, KafkaUser, UserObject, UserReconciler};
use crate::{BROKER_MANAGER, Catalog, CatalogError};

/// `users` is all that the catalog held when it was last read. Returns those whose status has changed.
pub(super) fn reconcile<'a>(
    catalog: &FileCatalog,
    memory: &mut Carryover,
    users: impl Iterator<Item = &'a KafkaUser> + Clone,
) -> Result<Vec<KafkaUser>, CatalogError> {
    let FileCatalog { volume, layout, .. } = catalog;
    let unavailable = |error: LogError| CatalogError::Unavailable(error.to_string());
    let objects: Vec<_> = users.clone().map(KafkaUser::object).collect();
    let secrets = FileSecrets::new(volume.clone(), layout);
    let mut reconciler = UserReconciler::new(&**volume, layout, memory);
    let outcomes = match reconciler.check(&objects, &secrets).map_err(unavailable)? {
        Some(outcomes) => outcomes,
        None => {
            let turn = reconciler.take_turn().map_err(unavailable)?;
            // This process may have been paused, and deposed, since it read them. The next round reads them again.
            if catalog.users()? != objects {
                return Ok(Vec::new());
            }
            reconciler.write(turn, &objects, &secrets).map_err(unavailable)?
        }
    };
    objects.iter().try_for_each(|object| remove_ended_keys(catalog, memory, object))?;

    let changed = |(user, outcome): (&KafkaUser, Result<_, String>)| {
        let mut concluded = user.clone();
        concluded.conclude(outcome.clone());
        if let (Err(problem), true) = (outcome, concluded != *user) {
            tracing::warn!("KafkaUser {} is not ready: {problem}", user.metadata.name);
        }
        (concluded != *user).then_some(concluded)
    };
    Ok(users.zip(outcomes).filter_map(changed).collect())
}

fn remove_ended_keys(catalog: &FileCatalog, memory: &Carryover, object: &UserObject) -> Result<(), CatalogError> {
    let Some(keys) = memory.ended_keys(&object.name) else { return Ok(()) };
    catalog.edit(BROKER_MANAGER, |contents| {
        contents.users.get_mut(&object.name).into_iter().for_each(|user| user.spec.remove_keys(keys));
        Ok(())
    })
}
