//! An instance's lifecycle state in Auto Scaling.

/// The Auto Scaling lifecycle state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Pending,
    PendingWait,
    InService,
    /// Its balancers still let connections finish.
    EnteringStandby,
    Standby,
    Terminating,
    TerminatingWait,
    TerminatingProceed,
    /// On its way from the group back to the warm pool.
    Returning,
    ReturningWait,
    Warming,
    Warm,
    WarmTerminatingWait,
    WarmTerminatingProceed,
    /// In no group, or no longer in one.
    Outside,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::PendingWait => "Pending:Wait",
            Self::InService => "InService",
            Self::EnteringStandby => "EnteringStandby",
            Self::Standby => "Standby",
            Self::Terminating => "Terminating",
            Self::TerminatingWait => "Terminating:Wait",
            Self::TerminatingProceed => "Terminating:Proceed",
            Self::Returning | Self::Warming => "Warmed:Pending",
            Self::ReturningWait => "Warmed:Pending:Wait",
            Self::Warm => "Warmed:Stopped",
            Self::WarmTerminatingWait => "Warmed:Terminating:Wait",
            Self::WarmTerminatingProceed => "Warmed:Terminating:Proceed",
            Self::Outside => "Terminated",
        }
    }

    pub fn is_capacity(self) -> bool {
        matches!(self, Self::Pending | Self::PendingWait | Self::InService)
    }

    pub fn is_standby(self) -> bool {
        matches!(self, Self::EnteringStandby | Self::Standby)
    }

    pub fn is_leaving(self) -> bool {
        matches!(self, Self::Terminating | Self::TerminatingWait | Self::TerminatingProceed)
            || self.is_returning()
    }

    fn is_returning(self) -> bool {
        matches!(self, Self::Returning | Self::ReturningWait)
    }

    pub fn is_pooled(self) -> bool {
        matches!(self, Self::Warming | Self::Warm | Self::WarmTerminatingWait | Self::WarmTerminatingProceed)
    }

    /// DescribeWarmPool lists these, and DescribeAutoScalingGroups does not.
    pub fn is_warmed(self) -> bool {
        self.is_pooled() || self.is_returning()
    }
}
