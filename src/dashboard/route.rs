//! The page's views, as they are named after the `#` of its URL and after `/view` in its requests.

use std::fmt;
use std::str::FromStr;

use crate::messages::mapreduce::{JobId, Listing, TaskId};

/// The numbers are places among the clusters, of which only the demo has several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Home,
    Policies,
    Ring,
    Cluster { cluster: usize, first_node: usize },
    Job(JobAt, Listing),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobAt {
    pub cluster: usize,
    pub job: JobId,
}

impl JobAt {
    pub fn page(self) -> Route {
        Route::Job(self, Listing::Notable)
    }

    pub fn task(self, task: TaskId) -> Route {
        Route::Job(self, Listing::One(task))
    }
}

impl Route {
    pub fn cluster(cluster: usize) -> Self {
        Self::Cluster { cluster, first_node: 0 }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Home => f.write_str("#/"),
            Self::Policies => f.write_str("#/policies"),
            Self::Ring => f.write_str("#/ring"),
            Self::Cluster { cluster, first_node: 0 } => write!(f, "#/{cluster}"),
            Self::Cluster { cluster, first_node } => write!(f, "#/{cluster}/nodes/{first_node}"),
            Self::Job(JobAt { cluster, job }, listing) => {
                write!(f, "#/{cluster}/job/{job}")?;
                match listing {
                    Listing::Notable => Ok(()),
                    Listing::FailedFrom(task) => write!(f, "/failed/{}", task.number()),
                    Listing::AllFrom(task) => write!(f, "/all/{}", task.number()),
                    Listing::One(task) => write!(f, "/task/{}", task.number()),
                }
            }
        }
    }
}

impl maud::Render for Route {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(&self.to_string());
    }
}

impl Route {
    pub fn parse(path: &str) -> Option<Self> {
        fn read<T: FromStr>(text: &str) -> Option<T> {
            text.parse().ok()
        }
        Some(match Vec::from_iter(path.split('/').filter(|part| !part.is_empty()))[..] {
            [] => Self::Home,
            ["policies"] => Self::Policies,
            ["ring"] => Self::Ring,
            [cluster] => Self::cluster(read(cluster)?),
            [cluster, "nodes", first] => Self::Cluster { cluster: read(cluster)?, first_node: read(first)? },
            [cluster, "job", job, ref rest @ ..] => {
                let task = |number| read::<u32>(number)?.checked_sub(1).map(TaskId);
                let listing = match *rest {
                    [] => Listing::Notable,
                    ["failed", number] => Listing::FailedFrom(task(number)?),
                    ["all", number] => Listing::AllFrom(task(number)?),
                    ["task", number] => Listing::One(task(number)?),
                    _ => return None,
                };
                Self::Job(JobAt { cluster: read(cluster)?, job: read(job)? }, listing)
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_reads_back() {
        let job = JobAt { cluster: 2, job: JobId(0xabc) };
        let nodes = Route::Cluster { cluster: 0, first_node: 250 };
        let failed = Route::Job(job, Listing::FailedFrom(TaskId(0)));
        for route in [Route::Home, Route::Ring, Route::cluster(1), nodes, job.page(), job.task(TaskId(6)), failed] {
            assert_eq!(Route::parse(&route.to_string()[1..]), Some(route));
        }
        assert_eq!(["/x", "/0/job/abc", "/0/job/000000000abc/task/0"].map(Route::parse), [None; 3]);
    }
}
