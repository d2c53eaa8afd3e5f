//! ClientProtocol's methods that change a closed file, and those about what an inode has besides its mode.

use super::*;
use crate::rpcs;

rpcs!(CLIENT_PROTOCOL;
    "append": Append => AppendReply,
    "truncate": Truncate => Verdict,
    "concat": Concat => Empty,
    "setAcl": SetAcl => Empty,
    "modifyAclEntries": ModifyAclEntries => Empty,
    "removeAclEntries": RemoveAclEntries => Empty,
    "removeDefaultAcl": RemoveDefaultAcl => Empty,
    "removeAcl": RemoveAcl => Empty,
    "getAclStatus": GetAclStatus => GetAclStatusReply,
    "checkAccess": CheckAccess => Empty,
    "setXAttr": SetXattr => Empty,
    "removeXAttr": RemoveXattr => Empty,
    "getXAttrs": GetXattrs => Xattrs,
    "listXAttrs": ListXattrs => Xattrs,
    "setQuota": SetQuota => Empty,
    "getQuotaUsage": GetQuotaUsage => GetQuotaUsageReply,
    "getFileLinkInfo": GetFileLinkInfo => StatusReply,
    "getPreferredBlockSize": GetPreferredBlockSize => BlockSize,
    "getEZForPath": GetEncryptionZone => Empty,
    "getErasureCodingPolicy": GetErasureCodingPolicy => Empty,
    "getDelegationToken": GetDelegationToken => Empty,
);
