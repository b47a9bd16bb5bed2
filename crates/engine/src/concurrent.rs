//! Making calls a few at a time.

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::Result;

/// Stops at the first error. The results keep their order.
pub async fn each<T>(calls: impl IntoIterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(calls).map(Box::pin).buffered(8).try_collect().await
}

/// Runs every job, whatever becomes of the others. Returns the first error.
pub async fn all_of(jobs: impl IntoIterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    all_with_results(jobs).await.map(drop)
}

/// The same, with the results in the order that the jobs ended.
pub async fn all_with_results<T>(
    jobs: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    let results: Vec<Result<T>> = stream::iter(jobs).map(Box::pin).buffer_unordered(8).collect().await;
    results.iter().filter_map(|result| result.as_ref().err()).for_each(|error| tracing::warn!(%error));
    results.into_iter().collect()
}
