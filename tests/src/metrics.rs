//! Reading a Prometheus scrape.

pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of this name that have all these labels; 0 if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let wanted: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value:?}")).collect();
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let parts: Vec<&str> = series.split(['{', ',', '}']).collect();
            let matches = parts[0] == name && wanted.iter().all(|label| parts.contains(&&**label));
            matches.then(|| value.parse::<f64>().unwrap())
        };
        self.0.lines().filter_map(value).fold(0.0, |total, value| total + value)
    }

    pub fn decisions(&self, policy: &str, outcome: &str) -> f64 {
        self.sum("tollgate_decisions_total", &[("policy", policy), ("outcome", outcome)])
    }

    pub fn faults(&self, policy: &str, cause: &str) -> f64 {
        self.sum("tollgate_faults_total", &[("policy", policy), ("cause", cause)])
    }

    pub fn reloads(&self, target: &str, result: &str) -> f64 {
        self.sum("tollgate_reloads_total", &[("target", target), ("result", result)])
    }
}
