"""AMD's tools before rocprofv3: rocprof, rocprofv2, and rocmProfileData (RPD)."""
