cmake_minimum_required(VERSION 3.18)
project(run_model CXX)

# TORCH is the folder of libtorch, or of the torch package. find_package(Torch) would also work,
# but with a CUDA build of torch it insists on a whole CUDA toolkit.
set(TORCH "" CACHE PATH "The folder with libtorch's include and lib")

add_executable(run_model run_model.cpp)
target_compile_features(run_model PRIVATE cxx_std_20)
target_include_directories(run_model SYSTEM PRIVATE ${TORCH}/include)
target_link_directories(run_model PRIVATE ${TORCH}/lib)
# A package needs libtorch itself to be loaded, though this program calls nothing in it.
target_link_options(run_model PRIVATE -Wl,--no-as-needed)
target_link_libraries(run_model PRIVATE torch torch_cpu c10 ${CMAKE_DL_LIBS})
