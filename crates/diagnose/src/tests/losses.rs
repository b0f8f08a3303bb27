//! The calls that pods refuse as they come and go.

use std::sync::Arc;

use super::stage::*;

const CALLED: &str = "tcp 10.244.0.5:8080";

fn replica(stage: &mut Stage, is_ready: bool) -> Actor {
    stage.pod("web-1", |pod| {
        Arc::make_mut(&mut Arc::make_mut(&mut pod.id).labels)
            .insert(DEPLOYMENT_REVISION_LABEL.into(), "5d8".into());
        pod.containers[0].ready = is_ready;
    })
}

fn phases(stage: &mut Stage) -> Vec<LossPhase> {
    stage.pass(10.0);
    stage.map().losses.iter().map(|it| it.phase).collect()
}

#[test]
fn three_refusals_of_a_ready_pod_are_a_loss_once_the_port_opens_and_a_restart_keeps_it() {
    for (is_ready, refusals, expected) in [
        (true, 3, &[LossPhase::Start][..]),
        (true, 2, &[]),
        (false, 6, &[]),
    ] {
        let mut stage = Stage::new();
        let app = replica(&mut stage, is_ready);
        stage.keep_calling(app.netns, CALLED, refusals);
        assert_eq!(phases(&mut stage), []);
        stage.listen(&app, "tcp 0.0.0.0:8080");
        assert_eq!(phases(&mut stage), expected);
        stage.restart_agent(settings(), Vec::new());
        assert_eq!(phases(&mut stage), expected);
    }
}

#[test]
fn refusals_count_for_ten_seconds_after_a_deletion_and_only_at_a_port_that_was_open() {
    for (was_open, wait, expected) in [
        (true, 0.0, &[LossPhase::Stop][..]),
        (true, 16.0, &[]),
        (false, 0.0, &[]),
    ] {
        let mut stage = Stage::new();
        let app = replica(&mut stage, true);
        if was_open {
            stage.listen(&app, "tcp 0.0.0.0:8080");
        }
        stage.keep_calling(app.netns, CALLED, 20);
        stage.edit(&app, |pod| pod.terminating = true);
        stage.pass(wait);
        stage.close(&app);
        stage.keep_calling(app.netns, CALLED, 4);
        assert_eq!(phases(&mut stage), expected, "{was_open} {wait}");
    }
}
